"""The example consumer in a subprocess, connected to the node."""

import signal
import subprocess
import sys

import pytest

for module in ("rclpy", "message_filters", "cv_bridge"):
    pytest.importorskip(module, reason="needs a ROS 2 installation")

from geometry_msgs.msg import PointStamped
from std_msgs.msg import Bool

from rasod_ros.sensors.frames import get_stamp_ns
from tests.ros.harness import make_ros_arguments


def test_target_is_published_only_while_a_camera_is_reliable(start_harness):
    harness = start_harness(native_input_size=True, max_rate=10)
    harness.subscribe("look_at", PointStamped)
    harness.subscribe("trusted", Bool)
    arguments = make_ros_arguments("-r", f"__ns:={harness.client_node.get_namespace()}")
    command = [sys.executable, "-m", "rasod_ros.ros.example", *arguments]

    def assert_target_is_on_object():
        start_index = len(harness.sent_stamps_ns) + 15
        target = harness.wait_for_message(
            "look_at", lambda message: get_stamp_ns(message) in harness.sent_stamps_ns[start_index:]
        )
        x, y = int(target.point.x), int(target.point.y)
        assert harness.get_source_frame(target).mask[y - 3 : y + 4, x - 3 : x + 4].any()

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as example_process:
        try:
            assert_target_is_on_object()
            harness.set_faults(rgb="stop", thermal="stop")
            harness.wait_for_message("trusted", lambda message: not message.data)
            harness.set_faults(thermal="stop")
            assert_target_is_on_object()
            harness.set_faults(rgb="noise", thermal="noise")
            harness.wait_for_message("trusted", lambda message: not message.data)
            rejection_stamp_ns = harness.sent_stamps_ns[-1]
            harness.wait_for_message(
                "saliency", lambda message: get_stamp_ns(message) > rejection_stamp_ns + 5e8
            )
            assert max(harness.get_received_stamps("look_at")) <= rejection_stamp_ns
            harness.set_faults()
            harness.wait_for_message("trusted", lambda message: message.data)
            example_process.send_signal(signal.SIGINT)
            log_text = example_process.communicate(timeout=30)[1]
        finally:
            example_process.kill()
    assert "there is no saliency" in log_text
    assert "both cameras are below min_reliability" in log_text
    assert example_process.returncode == 0, log_text
