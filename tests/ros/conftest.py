import contextlib

import pytest


@pytest.fixture
def start_harness(ros_session):
    """Return a function that starts a node for this test and returns its `NodeHarness`."""
    from tests.ros.harness import open_harness

    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(open_harness(*arguments, **options))


@pytest.fixture(scope="module")
def module_harness(ros_session):
    from tests.ros.harness import open_harness

    with open_harness() as harness:
        yield harness


@pytest.fixture
def harness(module_harness):
    """Return the harness that a module's tests share, with every diagnostic OK."""
    module_harness.set_faults()
    module_harness.wait_until_all_ok()
    return module_harness
