"""Synchronization and camera health, on a simulated clock."""

import heapq
import itertools
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import CAMERAS, get_other_camera
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.camera_monitor import STATE_KEY, CameraState
from rasod_ros.sensors.frames import Header
from rasod_ros.sensors.matching import QUEUE_SIZE
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.sensors.status import DiagnosticLevel
from rasod_ros.sensors.synchronizer import StampFaultType
from tests.helpers.messages import make_image_message

EPOCH_SECONDS = 1000.0
POLL_RATE_HZ = 20


class Event(NamedTuple):
    """The arrival of a message, or a timer event if `camera` is None."""

    time_seconds: float
    camera: str | None = None
    message: Any = None


def make_random_image(camera, seed, size=(8, 6)):
    shape = (size[1], size[0], 3) if camera == "rgb" else size[::-1]
    return np.random.default_rng(seed).integers(0, 255, shape, np.uint8)


def generate_stream(
    camera,
    start_seconds,
    end_seconds,
    *,
    rate_hz=30,
    offset_seconds=0,
    get_stamp=lambda capture_seconds: EPOCH_SECONDS + capture_seconds,
    get_seed=lambda index: index,
    delay_seconds=None,
    size=(8, 6),
    **message_fields,
):
    """Yield the events of one camera. Frames with equal `get_seed(index)` are identical."""
    if delay_seconds is None:
        delay_seconds = 0.002 if camera == "rgb" else 0.004
    for index in range(round(start_seconds * rate_hz), round(end_seconds * rate_hz)):
        message = make_image_message(
            make_random_image(camera, get_seed(index), size),
            stamp_seconds=get_stamp(index / rate_hz) + offset_seconds,
            frame_id=camera,
            **message_fields,
        )
        yield Event(index / rate_hz + delay_seconds, camera, message)


def generate_both_streams(start_seconds, end_seconds, **thermal_options):
    return (
        generate_stream("rgb", start_seconds, end_seconds),
        generate_stream("thermal", start_seconds, end_seconds, **thermal_options),
    )


def merge_streams(*streams):
    return heapq.merge(*streams, key=lambda event: event.time_seconds)


def dispatch_event(rig, event):
    if event.camera is None:
        return rig.poll_timeouts(event.time_seconds)
    return rig.receive_image(event.camera, event.message, event.time_seconds)


class RigSimulation:
    """Runs `streams` through a rig, and records its pairs and, at each poll, its statuses."""

    def __init__(self, duration_seconds, *streams, is_live=True, **parameters):
        self.rig = CameraRig(Parameters(**parameters), 0.0, is_live=is_live)
        self.rig.set_ros_clock_offset(EPOCH_SECONDS)
        self.pairs, self.statuses_by_time = [], {}
        poll_count = round(duration_seconds * POLL_RATE_HZ) + 1
        timer_events = [Event(index / POLL_RATE_HZ) for index in range(poll_count)]
        for event in merge_streams(timer_events, *streams):
            if pair := dispatch_event(self.rig, event):
                self.pairs.append(pair)
            if event.camera is None:
                now_seconds = event.time_seconds
                self.statuses_by_time[now_seconds] = self.rig.get_statuses(now_seconds)

    def get_pairs(self, start_seconds, end_seconds):
        return [pair for pair in self.pairs if start_seconds <= pair.time_seconds < end_seconds]

    def get_status(self, name, time_seconds):
        return self.statuses_by_time[time_seconds][name]

    def get_levels(self, name, start_seconds=0.2, end_seconds=99):
        return {
            statuses[name].level
            for time_seconds, statuses in self.statuses_by_time.items()
            if start_seconds <= time_seconds <= end_seconds
        }

    def is_all_ok(self, start_seconds=0.2):
        return all(
            self.get_levels(name, start_seconds) == {DiagnosticLevel.OK}
            for name in (*CAMERAS, "sync")
        )

    def compute_max_output_interval(self):
        return max(
            current.time_seconds - previous.time_seconds
            for previous, current in itertools.pairwise(self.pairs)
        )


def have_simultaneous_arrivals(pairs):
    return bool(pairs) and all(
        pair.rgb
        and pair.thermal
        and abs(pair.rgb.arrival_seconds - pair.thermal.arrival_seconds) < 0.03
        for pair in pairs
    )


def have_equal_stamps(pairs):
    return bool(pairs) and all(
        pair.rgb.header.stamp_ns == pair.thermal.header.stamp_ns for pair in pairs
    )


def test_synchronized_cameras_pair_every_frame_with_rgb_header():
    simulation = RigSimulation(2, *generate_both_streams(0, 2))
    assert len(simulation.pairs) == 60
    assert all(pair.header == pair.rgb.header for pair in simulation.pairs)
    assert have_equal_stamps(simulation.pairs)
    assert simulation.is_all_ok()
    assert simulation.get_status("rgb", 2).values["rate Hz"] == pytest.approx(30)
    assert simulation.get_status("rgb", 2).state is CameraState.HEALTHY


def test_dropped_frame_does_not_shift_later_pairs():
    simulation = RigSimulation(
        2,
        generate_stream("rgb", 0, 1),
        generate_stream("rgb", 31 / 30, 2),
        generate_stream("thermal", 0, 2),
    )
    assert have_equal_stamps(simulation.pairs)
    assert simulation.get_status("sync", 2).values["unpaired thermal"] == 1


@pytest.mark.parametrize(("rgb_rate_hz", "thermal_rate_hz"), [(30, 9), (10, 9), (9, 30), (2, 2)])
def test_cameras_pair_at_lower_rate_without_warning(rgb_rate_hz, thermal_rate_hz):
    simulation = RigSimulation(
        6,
        generate_stream("rgb", 0, 6, rate_hz=rgb_rate_hz),
        generate_stream("thermal", 0, 6, rate_hz=thermal_rate_hz),
    )
    assert len(simulation.pairs) >= 6 * min(rgb_rate_hz, thermal_rate_hz) - 1
    assert all(pair.rgb and pair.thermal for pair in simulation.pairs)
    assert simulation.is_all_ok()


def test_lepton_with_triplicated_frames_is_not_frozen():
    streams = generate_both_streams(0, 3, rate_hz=26, get_seed=lambda index: index // 3)
    assert RigSimulation(3, *streams).is_all_ok()


@pytest.mark.parametrize("camera", CAMERAS)
def test_frozen_camera_is_reported_and_excluded_until_it_recovers(camera):
    other_camera = get_other_camera(camera)
    simulation = RigSimulation(
        5,
        generate_stream(camera, 0, 5, get_seed=lambda index: 30 if 30 <= index < 105 else index),
        generate_stream(other_camera, 0, 5),
    )
    pairs_while_frozen = simulation.get_pairs(1.6, 3.5)
    assert len(pairs_while_frozen) >= 56
    assert all(getattr(pair, camera) is None for pair in pairs_while_frozen)
    status = simulation.get_status(camera, 2)
    assert (status.level, status.state) == (DiagnosticLevel.WARN, CameraState.FROZEN)
    assert "frozen" in status.message
    assert simulation.get_levels(other_camera) == {DiagnosticLevel.OK}
    assert simulation.compute_max_output_interval() < 0.1
    assert have_simultaneous_arrivals(simulation.get_pairs(3.6, 5))
    assert simulation.is_all_ok(3.7)


def test_freeze_detection_ignores_telemetry_rows():
    thermal_events = list(generate_stream("thermal", 0, 2, get_seed=lambda _: 0, size=(8, 8)))
    for index, event in enumerate(thermal_events):
        event.message.data = np.r_[np.full(16, index, np.uint8), event.message.data[16:]]
    simulation = RigSimulation(2, generate_stream("rgb", 0, 2), thermal_events, thermal_crop_top=2)
    assert simulation.get_status("thermal", 1).state is CameraState.FROZEN


def test_two_frozen_cameras_are_reported_and_paired_as_stale():
    streams = (generate_stream(camera, 0, 2, get_seed=lambda _: 0) for camera in CAMERAS)
    simulation = RigSimulation(2, *streams)
    assert len(simulation.pairs) == 60
    assert have_simultaneous_arrivals(simulation.pairs)
    assert all(pair.rgb.is_stale and pair.thermal.is_stale for pair in simulation.get_pairs(1, 2))
    assert {simulation.get_status(camera, 1).state for camera in CAMERAS} == {CameraState.FROZEN}


@pytest.mark.parametrize(
    ("sends_invalid_frames", "expected_state", "expected_message"),
    [(False, CameraState.STOPPED, "stopped"), (True, CameraState.ALL_REJECTED, "unknown encoding")],
)
@pytest.mark.parametrize("camera", CAMERAS)
def test_output_continues_during_camera_outage(
    camera, sends_invalid_frames, expected_state, expected_message
):
    other_camera = get_other_camera(camera)
    simulation = RigSimulation(
        4,
        generate_stream(camera, 0, 1),
        generate_stream(camera, 1, 3, encoding="invalid") if sends_invalid_frames else (),
        generate_stream(camera, 3, 4),
        generate_stream(other_camera, 0, 4),
    )
    assert simulation.compute_max_output_interval() < 0.5
    assert len(simulation.get_pairs(1.5, 3)) >= 44
    assert simulation.get_levels(camera, 2, 3) == {DiagnosticLevel.ERROR}
    status = simulation.get_status(camera, 2)
    assert status.state is CameraState(status.format_values()[STATE_KEY]) is expected_state
    assert status.state.is_silent != sends_invalid_frames
    assert expected_message in status.message
    assert simulation.get_levels(other_camera) == {DiagnosticLevel.OK}
    assert have_simultaneous_arrivals(simulation.get_pairs(3.05, 4))
    assert simulation.get_levels("sync", 3.1) == {DiagnosticLevel.OK}
    assert len({pair.header.stamp_ns for pair in simulation.pairs}) == len(simulation.pairs)


def test_rgb_outage_keeps_rgb_size_and_frame_id_and_corrects_thermal_stamp():
    thermal_stream = generate_stream("thermal", 0, 3, offset_seconds=5, size=(4, 3))
    pair = RigSimulation(3, generate_stream("rgb", 0, 1), thermal_stream).pairs[-1]
    assert (pair.rgb, pair.rgb_size, pair.header.frame_id) == (None, (8, 6), "rgb")
    assert pair.header.stamp_ns / 1e9 == pytest.approx(EPOCH_SECONDS + 89 / 30, abs=0.01)


def test_outputs_use_thermal_header_if_rgb_never_starts():
    simulation = RigSimulation(2, generate_stream("thermal", 0, 2))
    assert simulation.pairs[0].time_seconds < 0.5
    assert all(
        pair.rgb_size is None and pair.header == pair.thermal.header for pair in simulation.pairs
    )
    assert simulation.get_levels("rgb", 1) == {DiagnosticLevel.ERROR}
    assert simulation.get_status("rgb", 1).state is CameraState.NO_FRAMES


@pytest.mark.parametrize(
    ("camera", "expected_stamp_seconds", "expected_rgb_size"),
    [("rgb", 1000, (8, 6)), ("thermal", 998, None)],
)
def test_single_camera_rig_emits_immediately_and_applies_thermal_offset(
    camera, expected_stamp_seconds, expected_rgb_size
):
    rig = CameraRig(Parameters(thermal_offset=-2), 0.0, available_cameras=[camera])
    pair = dispatch_event(rig, next(generate_stream(camera, 0, 1)))
    assert pair.header == Header(expected_stamp_seconds * 10**9, camera)
    assert pair.rgb_size == expected_rgb_size
    assert rig.poll_timeouts(5.0) is None


def test_presynchronized_images_are_paired_or_raise_rejection_reason():
    rig, header = CameraRig(Parameters(), 1.0), Header(10**9, "rgb")
    messages = {camera: make_image_message(make_random_image(camera, 0)) for camera in CAMERAS}
    pair = rig.receive_paired_images(messages, header, (8, 6), 1.0)
    assert (pair.rgb.camera, pair.thermal.camera, pair.header) == (*CAMERAS, header)
    assert rig.receive_paired_images({}, header, None, 1.1) is None
    messages["thermal"].encoding = "invalid"
    with pytest.raises(FrameError, match="unknown encoding 'invalid'"):
        rig.receive_paired_images(messages, header, (8, 6), 1.2)


def test_outage_of_both_cameras_stops_output_and_reports_errors():
    simulation = RigSimulation(3, *generate_both_streams(0, 1))
    assert len(simulation.pairs) == 30
    assert all(simulation.get_levels(camera, 2) == {DiagnosticLevel.ERROR} for camera in CAMERAS)


@pytest.mark.parametrize("offset_seconds", [0.1, 0.115, 0.25, 1, 2, -10, 10])
def test_clock_offset_is_measured_and_suggested_thermal_offset_corrects_it(offset_seconds):
    simulation = RigSimulation(4, *generate_both_streams(0, 4, offset_seconds=offset_seconds))
    status = simulation.get_status("sync", 4)
    assert (status.level, status.state) == (DiagnosticLevel.WARN, StampFaultType.CLOCK_OFFSET)
    assert status.values["offset s"] == pytest.approx(offset_seconds, abs=0.005)
    assert len(simulation.get_pairs(1, 4)) >= 88
    assert have_simultaneous_arrivals(simulation.get_pairs(1, 4))
    corrected = RigSimulation(
        4,
        *generate_both_streams(0, 4, offset_seconds=offset_seconds),
        thermal_offset=float(status.message.split("thermal_offset to ")[1].split(";")[0]),
    )
    assert len(corrected.pairs) == 120
    assert have_simultaneous_arrivals(corrected.pairs)
    assert corrected.is_all_ok()


@pytest.mark.parametrize("offset_seconds", [-0.31, 0.29, 0.32])
def test_offset_near_timeout_drops_no_frames(offset_seconds):
    streams = generate_both_streams(0, 4, rate_hz=9, offset_seconds=offset_seconds)
    assert len(RigSimulation(4, *streams).get_pairs(1, 4)) >= 26


def test_delayed_camera_pairs_by_stamp():
    simulation = RigSimulation(3, *generate_both_streams(0, 3, delay_seconds=0.06))
    assert have_equal_stamps(simulation.pairs)
    assert len(simulation.pairs) == 90
    assert simulation.is_all_ok()


def test_higher_offset_tolerance_suppresses_delay_warning():
    def get_sync_status(**parameters):
        rgb_stream = generate_stream("rgb", 0, 2, delay_seconds=0.15)
        simulation = RigSimulation(2, rgb_stream, generate_stream("thermal", 0, 2), **parameters)
        assert have_equal_stamps(simulation.pairs)
        return simulation.get_status("sync", 2)

    assert "rgb lags thermal by 0.146 s" in get_sync_status().message
    assert get_sync_status(offset_tolerance=0.2).level == DiagnosticLevel.OK


def test_thermal_offset_set_at_runtime_restores_pairing_by_stamp():
    rig = RigSimulation(2, *generate_both_streams(0, 2, offset_seconds=10)).rig
    rig.set_parameters(Parameters(thermal_offset=-10))
    for event in merge_streams(*generate_both_streams(2, 2.1, offset_seconds=10)):
        dispatch_event(rig, event)
    assert rig.get_statuses(2.1)["sync"].message == "pairing by stamp"


@pytest.mark.parametrize("unstamped_cameras", [("thermal",), ("rgb",), CAMERAS])
def test_zero_stamps_are_reported_and_paired_by_arrival(unstamped_cameras):
    options = {camera: {"get_stamp": lambda _: 0} for camera in unstamped_cameras}
    streams = (generate_stream(camera, 0, 2, **options.get(camera, {})) for camera in CAMERAS)
    simulation = RigSimulation(2, *streams)
    assert len(simulation.pairs) >= 59
    assert have_simultaneous_arrivals(simulation.pairs)
    assert "stamps are zero" in simulation.get_status("sync", 2).message
    assert simulation.rig.get_stamp_fault().fault_type is StampFaultType.ZERO_STAMPS


def test_looping_bag_drops_no_frames():
    def get_looping_stamp(capture_seconds):
        return EPOCH_SECONDS + round(capture_seconds * 30) % 45 / 30

    streams = (generate_stream(camera, 0, 4, get_stamp=get_looping_stamp) for camera in CAMERAS)
    simulation = RigSimulation(4, *streams)
    assert len(simulation.pairs) == 120
    assert have_simultaneous_arrivals(simulation.pairs)
    assert simulation.is_all_ok()
    assert simulation.get_status("sync", 4).values["time jumps"] == 2


def test_simulated_time_pause_and_rewind_cause_no_warning():
    rig = RigSimulation(5, *generate_both_streams(0, 5)).rig
    paused_levels = {status.level for _ in range(50) for status in rig.get_statuses(5.0).values()}
    assert paused_levels == {DiagnosticLevel.OK}
    events = merge_streams(*generate_both_streams(1, 2))
    assert sum(dispatch_event(rig, event) is not None for event in events) == 30
    assert {status.level for status in rig.get_statuses(2.0).values()} == {DiagnosticLevel.OK}


def test_single_invalid_frame_is_counted_and_skipped():
    simulation = RigSimulation(
        2,
        generate_stream("rgb", 0, 1),
        generate_stream("rgb", 1, 31 / 30, step=1),
        generate_stream("rgb", 31 / 30, 2),
        generate_stream("thermal", 0, 2),
    )
    status = simulation.get_status("rgb", 1.5)
    assert len(simulation.pairs) == 59
    assert (status.level, status.state) == (DiagnosticLevel.WARN, CameraState.FRAME_REJECTED)
    assert status.values["refused"] == 1
    assert "step 1" in status.message


def test_size_and_encoding_can_change_at_runtime():
    simulation = RigSimulation(
        2,
        generate_stream("rgb", 0, 1),
        generate_stream("rgb", 1, 2, size=(16, 12), encoding="bgr8"),
        generate_stream("thermal", 0, 2),
    )
    assert [pair.rgb_size for pair in simulation.pairs] == [(8, 6)] * 30 + [(16, 12)] * 30
    assert simulation.is_all_ok()


@given(
    st.lists(
        st.tuples(
            st.sampled_from([*CAMERAS, None]),
            st.sampled_from([0, 0.001, 0.03, 0.4, -2]),
            st.sampled_from([0, 1, 1.01, 2**31 - 1]) | st.floats(0, 3),
        ),
        max_size=80,
    )
)
def test_arbitrary_stamps_yield_ordered_pairs_with_bounded_queues(steps):
    rig, now_seconds, pairs = CameraRig(Parameters(), 0.0), 100.0, []
    for index, (camera, clock_delta_seconds, stamp_seconds) in enumerate(steps):
        now_seconds += clock_delta_seconds
        message = make_image_message(make_random_image(camera, index), stamp_seconds=stamp_seconds)
        if pair := dispatch_event(rig, Event(now_seconds, camera, message)):
            pairs.append(pair)
        assert all(status.message for status in rig.get_statuses(now_seconds).values())
    sequence_numbers = [pair.rgb.sequence_number for pair in pairs if pair.rgb]
    assert sequence_numbers == sorted(set(sequence_numbers))
    for pair in pairs:
        assert pair.header == pair.rgb.header if pair.rgb else pair.header.stamp_ns >= 0
        if pair.rgb and pair.thermal:
            stamp_skew_ns = abs(pair.rgb.header.stamp_ns - pair.thermal.header.stamp_ns)
            arrival_skew_seconds = abs(pair.rgb.arrival_seconds - pair.thermal.arrival_seconds)
            assert stamp_skew_ns <= 0.1e9 or arrival_skew_seconds <= 0.1
    for matcher in (rig._synchronizer._stamp_matcher, rig._synchronizer._arrival_matcher):
        assert all(len(queue) <= QUEUE_SIZE for queue in matcher._queues.values())
