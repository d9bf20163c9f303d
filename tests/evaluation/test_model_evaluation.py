"""The statistics, outages and warnings that an evaluation reports for a bag."""

import copy
import dataclasses
import gc
import re
import tracemalloc

import msgspec
import pytest

from rasod_ros.data.conditions import Condition
from rasod_ros.data.factory import open_source
from rasod_ros.evaluation.metrics import FrameScorer
from rasod_ros.evaluation.model_evaluation import evaluate_models
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from tests.helpers.bags import (
    EPOCH_SECONDS,
    MASK_TOPIC,
    RGB_TOPIC,
    THERMAL_TOPIC,
    make_camera_info,
    make_scene_messages,
    restamp_messages,
    write_bag,
)


@pytest.fixture
def evaluate_messages(tmp_path_factory, detector_pool):
    def evaluate_bag(messages, fault_spec=None, detector_pool=detector_pool, **overrides):
        bag_path = write_bag(tmp_path_factory.mktemp("bag") / "run", messages)
        detector_pool = copy.copy(detector_pool)
        detector_pool.parameters = msgspec.structs.replace(detector_pool.parameters, **overrides)
        condition = Condition.parse(fault_spec) if fault_spec else Condition()
        source = open_source(bag_path)
        return evaluate_models(source, [detector_pool], [condition], FrameScorer())[0].results[0]

    return evaluate_bag


def get_outage_intervals(result):
    return [
        (
            outage.camera,
            outage.outage_type.value,
            round(outage.start_seconds, 1),
            round(outage.end_seconds, 1),
        )
        for outage in result.outages
    ]


def test_healthy_bag_without_masks_reports_rates_skew_flicker_and_latency(evaluate_messages):
    messages = restamp_messages(make_scene_messages(31), THERMAL_TOPIC, lambda stamp: stamp + 0.004)
    result = evaluate_messages(messages)
    assert (result.frame_count, result.metrics, result.outages, result.warnings) == (31, {}, [], [])
    assert result.rates_hz == pytest.approx({"rgb": 30, "thermal": 30, "output": 30}, abs=0.1)
    assert result.skew_ms == {"p50": 4, "p95": 4, "max": 4}
    assert 0 < result.flicker < 0.2
    assert 0 < result.latency_ms["p50"] <= result.latency_ms["max"]


def test_outage_starts_at_last_frame_and_output_continues(evaluate_messages):
    result = evaluate_messages(
        make_scene_messages(50, get_thermal_index=lambda index: None if 9 < index < 42 else index)
    )
    assert get_outage_intervals(result) == [("thermal", "lost", 0.3, 1.4)]
    assert 39 <= result.frame_count <= 42


def test_repeated_frames_are_reported_as_frozen(evaluate_messages):
    result = evaluate_messages(
        make_scene_messages(45, get_thermal_index=lambda index: 6 if 6 < index < 39 else index)
    )
    assert get_outage_intervals(result) == [("thermal", "frozen", 0.2, 1.3)]


def test_open_outages_end_at_the_end_of_the_bag(evaluate_messages):
    last_message = ("/other/camera_info", EPOCH_SECONDS + 100, make_camera_info())
    result = evaluate_messages([*make_scene_messages(7), last_message])
    assert get_outage_intervals(result) == [
        ("rgb", "lost", 0.2, 100),
        ("thermal", "lost", 0.2, 100),
    ]


def test_outages_match_the_intervals_of_injected_faults(evaluate_messages):
    result = evaluate_messages(
        make_scene_messages(25, rate_hz=5),
        "low-light@0.5-1.7+no-thermal@2.5-3.9",
        DetectorPool(Parameters()),
    )
    assert get_outage_intervals(result) == [
        ("rgb", "unreliable", 0.6, 1.8),
        ("thermal", "lost", 2.4, 4.0),
    ]


def test_removing_a_camera_preserves_the_scored_frames(evaluate_messages):
    result = evaluate_messages(make_scene_messages(6, mask_indices=(0, 5)), "no-rgb")
    assert (result.frame_count, result.scored_frame_count) == (6, 2)
    assert (result.reliability["rgb"], result.rates_hz["rgb"]) == (0, 0)
    assert get_outage_intervals(result) == [("rgb", "lost", 0, 0.2)]


def test_stamp_offset_warning_suggests_the_correct_thermal_offset(evaluate_messages):
    messages = restamp_messages(make_scene_messages(25), THERMAL_TOPIC, lambda stamp: stamp + 2)
    warning_text = " ".join(evaluate_messages(messages).warnings)
    match = re.search(r"set thermal_offset to ([-.\d]+)", warning_text)
    assert float(match[1]) == pytest.approx(-2, abs=0.005)
    corrected = evaluate_messages(messages, thermal_offset=-2.0)
    assert (corrected.frame_count, corrected.warnings, corrected.skew_ms["max"]) == (25, [], 0)


def test_truncated_frame_is_reported_and_skipped(evaluate_messages):
    messages = make_scene_messages(8)
    topic, log_seconds, message = messages[6]
    messages[6] = (topic, log_seconds, dataclasses.replace(message, data=message.data[:99]))
    result = evaluate_messages(messages)
    assert result.frame_count == 7
    assert "1 rgb frame(s) refused: truncated" in result.warnings[0]


def test_single_camera_bag_processes_every_frame_without_outages(evaluate_messages):
    result = evaluate_messages(
        [entry for entry in make_scene_messages(25) if entry[0] == RGB_TOPIC]
    )
    assert (result.frame_count, result.outages, result.warnings) == (25, [], [])


def test_unmatched_masks_produce_a_warning(evaluate_messages):
    messages = make_scene_messages(4, mask_indices=(1, 2))
    result = evaluate_messages(restamp_messages(messages, MASK_TOPIC, lambda stamp: stamp + 50))
    assert result.metrics == {}
    assert "2 of the 2 masks were not scored" in result.warnings[0]


def test_peak_memory_is_independent_of_bag_length(tmp_path, detector_pool):
    def measure_peak_bytes(frame_count):
        bag_path = write_bag(tmp_path / str(frame_count), make_scene_messages(frame_count))
        gc.collect()
        tracemalloc.start()
        try:
            evaluate_models(open_source(bag_path), [detector_pool], [Condition()], FrameScorer())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # One-time allocations would otherwise inflate the baseline.
    measure_peak_bytes(2)
    baseline_bytes = measure_peak_bytes(40)
    # The 105 additional pairs hold 8 MB of pixels, and their preview maps 41 MB.
    assert measure_peak_bytes(145) - baseline_bytes < 4e6


def test_frozen_cameras_have_no_reliability_and_no_target(tmp_path):
    messages = make_scene_messages(10, rate_hz=5, get_thermal_index=lambda _: 0)
    source = open_source(
        write_bag(tmp_path / "run", [record for record in messages if record[0] != RGB_TOPIC])
    )
    first_frame, *_, last_frame = OfflineRunner(source, DetectorPool(Parameters(input_size=128)))
    assert first_frame.tracking.target and first_frame.output.result.reliability.thermal > 0.5
    assert (last_frame.tracking.target, last_frame.output.result.reliability.thermal) == (None, 0)
