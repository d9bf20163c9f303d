"""The node's bond, against a bondpy peer with the settings of Nav2's lifecycle manager."""

import contextlib
import threading
import time

import pytest

bondpy = pytest.importorskip("bondpy.bondpy", reason="needs the ROS package bondpy")

HEARTBEAT_TIMEOUT_SECONDS = 2.0


@contextlib.contextmanager
def form_manager_bond(harness):
    formed_event = threading.Event()
    bond = bondpy.Bond(harness.client_node, "bond", "rasod", on_formed=formed_event.set)
    bond.heartbeat_timeout = HEARTBEAT_TIMEOUT_SECONDS
    bond.heartbeat_period = 0.1
    bond.start()

    def destroy_bond():
        bond.shutdown()
        harness.client_node.destroy_subscription(bond.sub)
        harness.client_node.destroy_publisher(bond.pub)

    try:
        harness.wait_until(formed_event.is_set, "the bond to form")
        yield bond
    finally:
        # Destroying a subscription is safe only on the executor's thread.
        task = harness.client_node.executor.create_task(destroy_bond)
        harness.wait_until(task.done, "the bond to be destroyed")


def is_subscribed_to_bond(harness):
    subscribers = harness.client_node.get_subscriptions_info_by_topic("bond")
    return any(subscriber.node_name == "rasod" for subscriber in subscribers)


def test_bond_forms_on_each_activation_and_breaks_on_deactivation(start_harness):
    harness = start_harness(autostart=False)
    assert harness.change_state("configure")
    assert harness.change_state("activate")
    with form_manager_bond(harness) as bond:
        time.sleep(HEARTBEAT_TIMEOUT_SECONDS + 0.5)
        assert not bond.is_broken()
        assert is_subscribed_to_bond(harness)
        assert harness.change_state("deactivate")
        harness.wait_until(bond.is_broken, "the bond to break")
    assert harness.change_state("activate")
    with form_manager_bond(harness):
        harness.wait_for_message()
    # The manager has exited: the node unsubscribes from the shared topic and stays active.
    harness.wait_until(lambda: not is_subscribed_to_bond(harness), "the node to unsubscribe")
    harness.wait_for_message()
    harness.process.terminate()
    assert harness.process.wait(30) == 0
    assert "Traceback" not in harness.log_text
