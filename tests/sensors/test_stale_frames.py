"""A late or frozen camera is never fused with a fresh one, and an offset hint needs evidence."""

import numpy as np
import pytest

from rasod_ros.imaging.types import CAMERAS, get_other_camera
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.camera_monitor import CameraState
from rasod_ros.sensors.frames import Header
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.sensors.synchronizer import StampFaultType
from tests.helpers.messages import make_image_message
from tests.sensors.test_rig import (
    EPOCH_SECONDS,
    RigSimulation,
    generate_both_streams,
    generate_stream,
    have_equal_stamps,
    have_simultaneous_arrivals,
    make_random_image,
)


def make_independent_stream(camera, *arguments, **options):
    """Return noise that is unrelated to the other camera's, so that motion is no evidence."""
    seed_offset = 10**6 * CAMERAS.index(camera)
    return generate_stream(camera, *arguments, get_seed=lambda i: i + seed_offset, **options)


def has_offset_hint(simulation):
    return any(
        "thermal_offset" in statuses["sync"].message
        for statuses in simulation.statuses_by_time.values()
    )


def get_fused_pairs(simulation):
    return [pair for pair in simulation.pairs if pair.rgb and pair.thermal]


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize(("delay_seconds", "is_live"), [(0.5, True), (1.2, True), (3, False)])
def test_true_stamps_pair_by_stamp_without_offset_hint(camera, delay_seconds, is_live):
    simulation = RigSimulation(
        7,
        make_independent_stream(camera, 0, 7 - delay_seconds, delay_seconds=delay_seconds),
        make_independent_stream(get_other_camera(camera), 0, 7),
        is_live=is_live,
    )
    assert have_equal_stamps(get_fused_pairs(simulation))
    assert have_equal_stamps(simulation.get_pairs(6.5, 7))
    assert not has_offset_hint(simulation)
    stamps_ns = [pair.header.stamp_ns for pair in simulation.pairs]
    assert stamps_ns == sorted(set(stamps_ns))


@pytest.mark.parametrize("camera", CAMERAS)
def test_late_camera_is_excluded_until_it_recovers(camera):
    simulation = RigSimulation(
        7,
        make_independent_stream(camera, 0, 1),
        make_independent_stream(camera, 1, 3, delay_seconds=2),
        make_independent_stream(camera, 5, 7),
        make_independent_stream(get_other_camera(camera), 0, 7),
    )
    status = simulation.get_status(camera, 4.5)
    assert (status.state, status.values["reliability"]) == (CameraState.LATE, 0)
    assert simulation.get_status("sync", 4.5).state is StampFaultType.LATENCY
    assert len(simulation.get_pairs(3.5, 5)) >= 44
    assert have_equal_stamps(get_fused_pairs(simulation))
    assert simulation.compute_max_output_interval() < 0.7
    assert simulation.is_all_ok(5.5) and not has_offset_hint(simulation)


def test_late_camera_stays_stale_after_the_other_stops():
    simulation = RigSimulation(
        6,
        make_independent_stream("rgb", 0, 4),
        make_independent_stream("thermal", 0, 4, delay_seconds=2),
    )
    assert {pair.thermal.is_stale for pair in simulation.get_pairs(5, 6)} == {True}


def test_receiver_load_causes_no_offset_hint():
    rng, streams = np.random.default_rng(0), []
    for camera in CAMERAS:
        events = list(make_independent_stream(camera, 0, 8))
        delays_seconds = np.repeat(rng.uniform(0, 0.7, len(events) // 15), 15)
        times = np.maximum.accumulate([event.time_seconds for event in events] + delays_seconds)
        streams.append(
            [
                event._replace(time_seconds=seconds)
                for event, seconds in zip(events, times, strict=True)
            ]
        )
    simulation = RigSimulation(9, *streams)
    assert have_equal_stamps(get_fused_pairs(simulation)) and not has_offset_hint(simulation)
    assert len(get_fused_pairs(simulation)) > 120


def test_motion_identifies_a_slow_clock():
    def generate_flickering_stream(camera, **options):
        brightness = np.random.default_rng(0).uniform(0, 1, 150)
        for index, event in enumerate(make_independent_stream(camera, 0, 5, **options)):
            event.message.data = (event.message.data // 8 + 200 * brightness[index]).astype("u1")
            yield event

    thermal_stream = generate_flickering_stream("thermal", offset_seconds=-0.5)
    simulation = RigSimulation(5, generate_flickering_stream("rgb"), thermal_stream)
    assert "set thermal_offset to 0.502" in simulation.get_status("sync", 4).message
    assert have_simultaneous_arrivals(simulation.get_pairs(4, 5))


def test_backward_step_identifies_a_slow_clock():
    thermal_stream = make_independent_stream(
        "thermal", 0, 3, get_stamp=lambda seconds: EPOCH_SECONDS + seconds - 2 * (seconds > 1)
    )
    simulation = RigSimulation(3, make_independent_stream("rgb", 0, 3), thermal_stream)
    assert "set thermal_offset to 2.002" in simulation.get_status("sync", 2).message


def test_constant_stamps_are_reported_and_paired_by_arrival():
    simulation = RigSimulation(2, *generate_both_streams(0, 2, get_stamp=lambda _: EPOCH_SECONDS))
    assert "thermal stamps are constant" in simulation.get_status("sync", 2).message
    assert have_simultaneous_arrivals(simulation.get_pairs(1.1, 2))
    assert not has_offset_hint(simulation)


def test_frozen_camera_of_a_video_is_not_fused():
    rig = CameraRig(Parameters(), 1.0)
    for index in range(20):
        messages = {
            camera: make_image_message(make_random_image(camera, seed))
            for camera, seed in (("rgb", index), ("thermal", 0))
        }
        pair = rig.receive_paired_images(messages, Header(1, "rgb"), (8, 6), 1 + index / 30)
    assert pair.thermal is None and not pair.rgb.is_stale
