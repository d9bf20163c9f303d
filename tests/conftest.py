import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rasod_ros.dds import isolate_dds_domain
from tests.helpers.paths import REPOSITORY_ROOT

isolate_dds_domain()
# A shell's background job ignores SIGINT, which the tests' subprocesses would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["HF_HUB_OFFLINE"] = "1"
# On a loaded machine, OpenMP threads spend most of their time spinning at barriers.
os.environ["OMP_NUM_THREADS"] = "1"
# ROS messages validate the types of their fields only if this is set when they are imported.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, (str(REPOSITORY_ROOT), os.getenv("PYTHONPATH")))
)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign each top-level test directory to one xdist worker, and all DDS tests to the same."""
    for item in items:
        directory_name = item.path.relative_to(REPOSITORY_ROOT).parts[:-1][:2][-1]
        group_name = "ros" if directory_name == "benchmark" else directory_name
        item.add_marker(pytest.mark.xdist_group(group_name))


@pytest.fixture(scope="session", autouse=True)
def isolate_user_directories(tmp_path_factory):
    """Redirect the disk cache and the ROS logs to temporary directories."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros"))


@pytest.fixture(scope="session")
def reference_directory():
    """Return the directory of real images, bags and reference outputs, or skip if it is absent."""
    path = Path(os.getenv("RASOD_REFERENCE", REPOSITORY_ROOT.parent / "shared"))
    if not (path / "data").is_dir():
        pytest.skip("no reference data: set RASOD_REFERENCE")
    return path


@pytest.fixture(scope="session")
def detector():
    from rasod_ros import Detector

    return Detector()


@pytest.fixture(scope="session")
def scene():
    from rasod_ros.data.synthetic import SyntheticScene

    return SyntheticScene(inject_failures=False)


@pytest.fixture(scope="session")
def source_frame(scene):
    return scene[40]


@pytest.fixture
def dataset_directory(tmp_path):
    """Return a directory with RGB/, T/ and GT/ for four 320×240 frames."""
    from rasod_ros.data.synthetic import SyntheticScene
    from tests.helpers.images import write_dataset

    scene = SyntheticScene((320, 240), inject_failures=False)
    return write_dataset(tmp_path / "yard", [scene[index] for index in (20, 70, 130, 250)])


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs `rasod` in this process and returns a `CompletedProcess`."""
    from rasod_ros.cli.main import main

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, exit_status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def ros_session():
    """Initialize rclpy for the test session, or skip if ROS is not installed."""
    pytest.importorskip("rclpy", reason="needs ROS 2, or the `ros` extra")
    from rasod_ros.ros.context import open_ros_context

    with open_ros_context():
        yield


@pytest.fixture
def start_node(ros_session):
    """Return a function that starts the node in a subprocess and returns its `NodeProcess`."""
    from rasod_ros.ros.tools.node_process import start_node_process

    with contextlib.ExitStack() as exit_stack:

        def start_process(*arguments, options=None, **parameters):
            parameter_arguments = [
                argument
                for name, value in parameters.items()
                for argument in ("-p", f"{name}:={value}")
            ]
            ros_arguments = ["--ros-args", *parameter_arguments, *arguments]
            return exit_stack.enter_context(start_node_process(ros_arguments, **options or {}))

        yield start_process
