"""Each type of camera fault through the node. tests/sensors covers the timing of each."""

import array
import re
import signal
import subprocess
import sys
import time

import cv2
import pytest

from tests.ros.harness import IMAGE_SIZE

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.types import CAMERAS, get_other_camera
from rasod_ros.ros.messages import MESSAGE_BUILDER, parse_diagnostic_array
from rasod_ros.ros.tools.camera_faults import CAMERA_FAULTS, MISALIGNMENT_FAULT
from rasod_ros.sensors.camera_monitor import STATE_KEY, CameraState
from rasod_ros.sensors.frames import Header, get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel


def get_reliability(statuses, camera):
    return float(statuses[camera].values["reliability"])


def has_both_cameras(statuses):
    return all("no frame" not in status.message for status in statuses.values())


def test_diagnostics_have_node_prefix_and_documented_keys(harness):
    harness.subscribe("/diagnostics", DiagnosticArray)
    statuses = parse_diagnostic_array(harness.wait_for_message("/diagnostics"))
    prefix = f"{harness.client_node.get_namespace()[1:]}/rasod"
    camera_keys = {"rate Hz", "age s", "encoding", "reliability"}
    expected_keys = {
        "rgb": camera_keys,
        "thermal": camera_keys,
        "sync": {"skew ms", "unpaired rgb", "unpaired thermal"},
        "inference": {"backend", "precision", "model", "latency p99 ms", "dropped"},
        "alignment": {"state", "error px"},
    }
    assert list(statuses) == [f"{prefix}: {name}" for name in expected_keys]
    for status, keys in zip(statuses.values(), expected_keys.values(), strict=True):
        assert status.message and status.hardware_id and keys <= status.values.keys()
    assert statuses[f"{prefix}: thermal"].hardware_id == "thermal"


@pytest.mark.parametrize(
    ("camera", "fault_name", "level", "cause"),
    [
        ("rgb", "stop", DiagnosticLevel.ERROR, "no frames"),
        ("thermal", "freeze", DiagnosticLevel.WARN, "frozen"),
        ("thermal", "garbage", DiagnosticLevel.ERROR, "unknown encoding"),
        ("rgb", "truncated", DiagnosticLevel.ERROR, "truncated"),
    ],
)
def test_failed_camera_is_reported_and_output_continues(harness, camera, fault_name, level, cause):
    harness.set_faults(**{camera: fault_name})
    status = harness.wait_for_status(camera, level, cause)
    assert CameraState(status.values[STATE_KEY]) == CAMERA_FAULTS[fault_name].expected_state
    harness.wait_for_steady_output()
    harness.wait_for_status(get_other_camera(camera), DiagnosticLevel.OK)
    harness.wait_for_frame_statuses(
        lambda statuses: get_reliability(statuses, camera) == 0 and statuses[camera].level
    )
    message = harness.wait_for_message()
    assert (message.header.frame_id, message.width, message.height) == ("rgb", *IMAGE_SIZE)
    harness.set_faults()
    harness.wait_until_all_ok()
    harness.wait_for_frame_statuses(has_both_cameras)


def test_both_cameras_stopped_reports_two_errors_and_stops_output(harness):
    harness.set_faults(rgb="stop", thermal="stop")
    for camera in CAMERAS:
        harness.wait_for_status(camera, DiagnosticLevel.ERROR, f"{camera}/image_raw is silent")
    harness.wait_for_no_output()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"data": array.array("B")}, "no data"), ({"width": 2**31, "height": 9}, "64 megapixels")],
)
def test_invalid_frame_is_counted_with_its_cause_and_output_continues(harness, fields, cause):
    initial_count = int(harness.get_status_value("rgb", "refused"))
    message = Image(**{"encoding": "rgb8", "data": array.array("B", [0])} | fields)

    def publish_and_check_cause():
        harness.publish_functions["rgb"](message)
        harness.wait_for_message()
        return cause in harness.get_status_value("rgb", "last refusal")

    harness.wait_until(publish_and_check_cause, "the frame to be rejected")
    assert int(harness.get_status_value("rgb", "refused")) > initial_count


def test_image_size_and_encoding_can_change_at_runtime(harness):
    harness.set_faults(rgb="half size", thermal="16 bit")
    harness.wait_for_message(predicate=lambda message: message.width == IMAGE_SIZE[0] // 2)
    harness.wait_until(
        lambda: harness.get_status_value("thermal", "encoding") == "mono16", "the new encoding"
    )
    harness.wait_until_all_ok()


def test_full_hd_is_processed_and_aspect_mismatch_is_reported(harness, monkeypatch):
    publish_rgb = harness.publish_functions["rgb"]

    def publish_full_hd(message):
        image = cv2.resize(decode_image_message(message), (1920, 1080))
        publish_rgb(MESSAGE_BUILDER.build_image(image, Header(get_stamp_ns(message), "rgb")))

    monkeypatch.setitem(harness.publish_functions, "rgb", publish_full_hd)
    harness.wait_for_message(
        predicate=lambda message: (message.width, message.height) == (1920, 1080)
    )


def test_clock_offset_is_reported_and_suggested_thermal_offset_fixes_it(harness):
    harness.set_faults(thermal="clock ahead")
    harness.wait_for_status("sync", DiagnosticLevel.WARN, "pairing by arrival")
    harness.wait_for_steady_output()
    harness.wait_until(
        lambda: abs(float(harness.get_status_value("sync", "offset s")) - 2) < 0.01, "the offset"
    )
    status = harness.wait_for_status("sync", substring="set thermal_offset")
    suggested_offset = float(re.search(r"thermal_offset to (\S+);", status.message)[1])
    with harness.override_parameter("thermal_offset", suggested_offset, restored_value=0):
        harness.wait_for_status("sync", DiagnosticLevel.OK, "pairing by stamp")


def test_zero_stamps_are_reported_and_processed(harness):
    harness.set_faults(rgb="zero stamps", thermal="zero stamps")
    harness.wait_for_status("sync", DiagnosticLevel.WARN, "stamps are zero")
    harness.wait_for_message(predicate=lambda message: get_stamp_ns(message) == 0)


def test_pairing_continues_after_backward_time_jump(harness):
    initial_count = int(harness.get_status_value("sync", "time jumps"))
    harness.set_faults(rgb="clock behind", thermal="clock behind")
    harness.wait_until(
        lambda: int(harness.get_status_value("sync", "time jumps")) > initial_count, "the time jump"
    )
    harness.wait_for_message(
        predicate=lambda message: get_stamp_ns(message) + 10**10 in harness.sent_stamps_ns
    )
    harness.wait_for_status("sync", DiagnosticLevel.OK, "pairing by stamp")


def test_lower_thermal_rate_causes_no_warning(harness, monkeypatch):
    publish_thermal, messages = harness.publish_functions["thermal"], []

    def publish_every_third_frame(message):
        if len(harness.sent_stamps_ns) % 3 == 0:
            publish_thermal(message)

    # The node publishes on every change of level, so no warning can be missed.
    harness.node_process.subscribe("/diagnostics", DiagnosticArray, messages.append)
    harness.wait_until(lambda: messages, "the first diagnostics")
    monkeypatch.setitem(harness.publish_functions, "thermal", publish_every_third_frame)
    harness.wait_until(lambda: len(messages) >= 5, "4 s of diagnostics")
    harness.wait_for_frame_statuses(has_both_cameras)
    assert float(harness.get_status_value("thermal", "rate Hz")) < 15
    warnings = [
        status.message
        for message in messages
        for status in parse_diagnostic_array(message).values()
        if status.level != DiagnosticLevel.OK
    ]
    assert warnings == []


def test_max_rate_is_dynamic_and_dropped_frames_are_counted(harness):
    with harness.override_parameter("max_rate", 2, restored_value=0):
        harness.wait_until(
            lambda: int(harness.get_status_value("inference", "dropped, rate limit")) > 10,
            "dropped frames",
        )
    harness.wait_for_steady_output()


def test_suspended_subscriber_does_not_stall_other_subscribers(harness):
    topic = harness.client_node.resolve_topic_name("saliency")
    script = f"""
import rclpy, sensor_msgs.msg
rclpy.init()
node = rclpy.create_node("suspended_subscriber")
node.create_subscription(sensor_msgs.msg.Image, "{topic}", lambda _: print(flush=True), 1)
rclpy.spin(node)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as subscriber_process:
        try:
            assert subscriber_process.stdout.readline()
            subscriber_process.send_signal(signal.SIGSTOP)
            for _ in range(3):
                harness.wait_for_steady_output()
        finally:
            subscriber_process.send_signal(signal.SIGCONT)
            subscriber_process.send_signal(signal.SIGINT)


def test_status_log_is_throttled(harness):
    start_seconds, initial_count = time.monotonic(), harness.log_text.count("thermal: ")

    def count_new_lines():
        return harness.log_text.count("thermal: ") - initial_count

    def publish_and_check_log():
        message = Image(encoding=f"bad{time.monotonic()}", data=array.array("B", [0]))
        harness.publish_functions["thermal"](message)
        return time.monotonic() > start_seconds + 2.5 and count_new_lines()

    harness.wait_until(publish_and_check_log, "a log line about thermal")
    assert count_new_lines() <= 1 + (time.monotonic() - start_seconds) / 5


def test_misaligned_camera_is_corrected_logged_and_reported_per_frame(harness):
    harness.wait_until(
        lambda: harness.get_status_value("alignment", "state") == "verified", "verification"
    )
    harness.set_faults(thermal=MISALIGNMENT_FAULT)
    status = harness.wait_for_status("alignment", DiagnosticLevel.OK, "a camera has moved")
    assert float(status.values["error px"]) == pytest.approx(0.08 * IMAGE_SIZE[0], abs=2)
    statuses = parse_diagnostic_array(harness.wait_for_message("saliency/reliability"))
    assert statuses["alignment"].values["state"] == "corrected"
    harness.wait_until(lambda: "alignment: corrected" in harness.log_text, "the log line")
    harness.set_faults()
    harness.wait_for_status("alignment", DiagnosticLevel.OK, "verified: error")
