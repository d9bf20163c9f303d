"""Startup, shutdown, lifecycle transitions, parameters, simulated time and backend failures."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import psutil
import pytest

from tests.ros.harness import IMAGE_SIZE, RATE_HZ, make_ros_arguments

# isort: split
from rcl_interfaces.srv import DescribeParameters
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from rasod_ros.parameters import Parameters
from rasod_ros.ros.tools.node_process import NODE_COMMAND
from rasod_ros.sensors.frames import get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel


@pytest.fixture
def faults_path(tmp_path):
    path = tmp_path / "faults"
    path.touch()
    return path


@pytest.fixture
def faulty_node_options(faults_path):
    command = (sys.executable, Path(__file__).with_name("faulty_backend_node.py"))
    return {"command": command, "env": os.environ | {"FAULTS_PATH": str(faults_path)}}


def get_rss_bytes(process):
    return psutil.Process(process.pid).memory_info().rss


def assert_clean_exit(harness, *signal_numbers):
    # Fast DDS keeps a lock file, NAME_el, open for each shared-memory segment that it owns.
    open_paths = (file.path for file in psutil.Process(harness.process.pid).open_files())
    segment_paths = [
        Path(path.removesuffix("_el"))
        for path in open_paths
        if path.endswith("_el") and "port" not in path
    ]
    for signal_number in signal_numbers:
        harness.process.send_signal(signal_number)
    assert harness.process.wait(30) == 0
    assert "Traceback" not in harness.log_text
    assert segment_paths
    assert not any(path.exists() for path in segment_paths)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "model:=missing.onnx"], "missing.onnx"),
        (["-p", f"model:={__file__}"], Path(__file__).name),
        (["-p", "alignment:=missing.yaml"], "missing.yaml"),
        (["-p", "mask_treshold:=0.4"], "did you mean 'mask_threshold'"),
        (["-p", "backend:=tensort"], "did you mean 'tensorrt'"),
        (["-p", "max_rate:=-3"], "max_rate"),
        (["-p", "qos_overrides./saliency.publisher.reliability:=firm"], "firm"),
        (["-p", "qos_overrides./rgb/image_raw.subscription.depth:=deep"], "depth"),
        (["--params-file", "missing.yaml"], "missing.yaml"),
    ],
)
def test_invalid_parameter_exits_with_one_line_error(ros_session, arguments, cause):
    command = [*NODE_COMMAND, *make_ros_arguments(*arguments, input_size=64)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("rasod: ")
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_message_field_checks_are_enabled_in_both_processes(harness):
    """Humble always checks message fields, and later distributions only on request."""
    with pytest.raises(AssertionError):
        Image(width=-1)
    assert psutil.Process(harness.process.pid).environ()["ROS_PYTHON_CHECK_FIELDS"] == "1"


def test_parameters_have_descriptions_and_numeric_ranges(harness):
    defaults = msgspec.structs.asdict(Parameters())
    response = harness.call_service(DescribeParameters, "describe_parameters", names=list(defaults))
    for descriptor, default in zip(response.descriptors, defaults.values(), strict=True):
        assert descriptor.description
        has_range = bool(descriptor.integer_range or descriptor.floating_point_range)
        assert has_range == (type(default) in (int, float))


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("mask_threshold", 1.5, "0.99"),
        ("max_rate", -1, "max_rate"),
        ("max_rate", "fast", "max_rate"),
        ("max_age", float("nan"), "max_age"),
        ("backend", "torch", "unconfigured"),
    ],
)
def test_invalid_parameter_change_is_rejected_with_reason(harness, name, value, reason):
    result = harness.set_parameter(name, value)
    assert not result.successful
    assert reason in result.reason


def test_sync_window_is_dynamic(harness):
    with harness.override_parameter("sync_window", 0.011, restored_value=0):
        harness.wait_until(
            lambda: harness.get_status_value("sync", "window ms") == "11.0", "the new window"
        )


def test_invalid_transition_is_rejected_and_output_continues(harness):
    assert not harness.change_state("configure")
    assert harness.get_state() == "active"
    harness.wait_for_message()


def test_lifecycle_transitions_acquire_and_release_resources(start_harness):
    harness = start_harness(autostart=False, model="missing.onnx")
    assert harness.get_state() == "unconfigured"
    assert not harness.change_state("configure")
    harness.wait_for_status("inference", DiagnosticLevel.ERROR, "missing.onnx")
    assert harness.set_parameter("model", "").successful
    assert harness.change_state("configure")
    harness.wait_for_status("inference", DiagnosticLevel.OK)
    harness.wait_for_no_output()
    for _ in range(2):
        assert harness.change_state("activate")
        harness.wait_for_message()
        assert harness.change_state("deactivate")
        harness.wait_for_status("rgb", DiagnosticLevel.STALE, "not active")
        harness.wait_until(
            lambda: not harness.node_process.player.has_subscribers, "the node to unsubscribe"
        )
        harness.wait_for_no_output()
    configured_rss_bytes = get_rss_bytes(harness.process)
    assert harness.change_state("cleanup")
    assert get_rss_bytes(harness.process) < configured_rss_bytes - 5e6
    harness.wait_until(
        lambda: not harness.client_node.count_publishers("saliency"), "the publishers' removal"
    )
    assert harness.set_parameter("input_size", 96).successful
    assert harness.change_state("configure")
    assert harness.change_state("activate")
    harness.wait_for_message()
    harness.wait_until(
        lambda: harness.get_status_value("inference", "input size") == "96", "the new input size"
    )
    assert harness.change_state("active_shutdown")
    assert harness.get_state() == "finalized"


def test_backend_exception_or_nan_suspends_output_until_recovery(
    start_harness, faults_path, faulty_node_options
):
    harness = start_harness(process_options=faulty_node_options)
    harness.wait_for_message()
    for fault, cause in (("raise", "device disconnected"), ("nan", "NaN")):
        faults_path.write_text(fault)
        harness.wait_for_status("inference", DiagnosticLevel.ERROR, cause)
        harness.wait_for_no_output()
    faults_path.write_text("")
    harness.wait_for_message()
    harness.wait_until_all_ok()
    assert_clean_exit(harness, signal.SIGINT, signal.SIGINT)


def test_slow_fallback_backend_warns_and_counts_dropped_frames(
    start_harness, faults_path, faulty_node_options
):
    faults_path.write_text("fallback slow")
    harness = start_harness(process_options=faulty_node_options)
    harness.wait_for_status("inference", DiagnosticLevel.WARN, "tensorrt: no driver")
    harness.wait_until(
        lambda: int(harness.get_status_value("inference", "dropped, superseded") or 0) > 20,
        "dropped frames",
    )
    harness.wait_for_message(
        predicate=lambda message: get_stamp_ns(message) in harness.sent_stamps_ns[-15:]
    )


def test_cpu_backend_runs_during_engine_build_and_sigterm_exits(
    start_harness, faults_path, faulty_node_options
):
    faults_path.write_text("build")
    harness = start_harness(process_options=faulty_node_options)
    harness.wait_for_status("inference", DiagnosticLevel.WARN, "building a TensorRT engine")
    harness.wait_for_message()
    harness.wait_until(
        lambda: "building a TensorRT engine" in harness.log_text, "progress in the log"
    )
    assert_clean_exit(harness, signal.SIGTERM)


def test_simulated_time_can_be_absent_pause_and_jump_backward(start_harness):
    harness = start_harness(use_sim_time=True)
    harness.set_faults(rgb="stop")
    harness.wait_for_status("rgb", DiagnosticLevel.ERROR, "no frames")
    message = harness.wait_for_message()
    assert (message.header.frame_id, message.width) == ("thermal", IMAGE_SIZE[0])
    clock_publisher = harness.client_node.create_publisher(Clock, "/clock", 10)

    def start_clock(start_seconds):
        stamps_ns = itertools.count(start_seconds * 10**9, 10**9 // RATE_HZ)

        def advance_clock():
            stamp_ns = next(stamps_ns)
            clock_publisher.publish(Clock(clock=Time(nanoseconds=stamp_ns).to_msg()))
            return stamp_ns

        harness.get_next_stamp_ns = advance_clock
        harness.set_faults()
        harness.wait_for_message(
            predicate=lambda message: 0 <= get_stamp_ns(message) / 1e9 - start_seconds < 1000
        )
        harness.wait_until_all_ok()

    start_clock(5000)
    publish_functions = harness.publish_functions
    harness.publish_functions = dict.fromkeys(publish_functions, lambda message: None)
    harness.get_next_stamp_ns = time.time_ns
    for _ in range(3):
        harness.wait_for_no_output()
    assert not any(status.level for status in harness.node_process.diagnostics.values())
    harness.publish_functions = publish_functions
    start_clock(100)
