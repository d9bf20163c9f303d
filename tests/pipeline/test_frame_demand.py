"""Frames that will not be inferred are not decoded, and the cameras' health stays true."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from rasod_ros.data.bag.messages import make_image_message
from rasod_ros.imaging.normalization import ThermalNormalizer
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.frame_demand import FrameDemand
from rasod_ros.pipeline.worker import LatestPairBuffer
from rasod_ros.sensors.frames import Header
from rasod_ros.sensors.rig import CameraRig

RATE_HZ = 30


def make_noise(index):
    return np.random.default_rng(index).integers(0, 256, (24, 32), np.uint8)


def make_message(index, image):
    return make_image_message(image, Header((1000 + index) * 10**9 // RATE_HZ, "camera"))


def make_healthy_message(index):
    return make_message(index, make_noise(index))


def run_stream(make_thermal_message, *, is_idle, max_rate=0.0, thermal_delay_seconds=0.002):
    """Return the inferred pairs, the decoded frame count and the thermal states of 4 seconds."""
    parameters, now_seconds, pairs, decoded_count, states = (
        Parameters(max_rate=max_rate),
        1,
        [],
        0,
        [],
    )
    rig, buffer = CameraRig(parameters, now_seconds), LatestPairBuffer(parameters)
    worker = SimpleNamespace(
        submit=lambda pair: buffer.put_pair(pair, now_seconds),
        count_drop=lambda reason: None,
        get_next_accept_seconds=lambda: buffer.get_next_accept_seconds(now_seconds),
    )
    demand = FrameDemand(worker, lambda: is_idle, lambda: now_seconds)
    for index in range(4 * RATE_HZ):
        for camera, message, delay_seconds in (
            ("rgb", make_healthy_message(index), 0),
            ("thermal", make_thermal_message(index), thermal_delay_seconds),
        ):
            now_seconds = 1 + index / RATE_HZ + delay_seconds
            needs_pixels = demand.needs_pixels()
            if pair := rig.receive_image(camera, message, now_seconds, needs_pixels=needs_pixels):
                demand.submit_pair(pair)
            if buffered := buffer.pop_pair(now_seconds):
                pairs.append(buffered.pair)
            decoded_count += rig.monitors[camera].last_frame.is_decoded
        states.append(rig.monitors["thermal"].get_health_state(now_seconds).state.value)
    return pairs, decoded_count, states


@pytest.mark.parametrize("thermal_delay_seconds", [0.002, 0.025])
@pytest.mark.parametrize(
    ("is_idle", "max_rate", "expected_count"), [(False, 0, 120), (False, 5, 20), (True, 0, 4)]
)
def test_each_inferred_pair_has_its_own_pixels_and_few_others_are_decoded(
    is_idle, max_rate, expected_count, thermal_delay_seconds
):
    pairs, decoded_count, states = run_stream(
        make_healthy_message,
        is_idle=is_idle,
        max_rate=max_rate,
        thermal_delay_seconds=thermal_delay_seconds,
    )
    assert len(pairs) == pytest.approx(expected_count, abs=1)
    assert decoded_count <= 4 * len(pairs)
    assert set(states) == {"healthy"}
    for pair in pairs:
        expected = make_noise(pair.thermal.sequence_number - 1)
        np.testing.assert_array_equal(pair.thermal.image, expected)
        np.testing.assert_array_equal(pair.rgb.image[..., 0], expected)


def freeze_image(index):
    return make_message(index, make_noise(min(index, 40)))


def truncate_data(index):
    message = make_healthy_message(index)
    message.data = message.data[: 500 if index > 40 else None]
    return message


def fill_with_nan(index):
    return make_message(index, make_noise(index) * np.float32(np.nan if index > 40 else 1))


@pytest.mark.parametrize(
    ("make_faulty_message", "expected_state", "max_delay_frames"),
    [
        (freeze_image, "frozen", 1),
        (truncate_data, "all_rejected", 0),
        (fill_with_nan, "all_rejected", 1),
    ],
)
def test_fault_is_reported_as_promptly_without_a_subscriber(
    make_faulty_message, expected_state, max_delay_frames
):
    active_index, idle_index = (
        run_stream(make_faulty_message, is_idle=is_idle)[2].index(expected_state)
        for is_idle in (False, True)
    )
    assert 0 <= idle_index - active_index <= max_delay_frames


def test_skipped_thermal_frames_keep_the_smoothing_time_constant():
    first_image = cv2.GaussianBlur(make_noise(0).astype(np.uint16) * 10 + 7000, (0, 0), 2)
    continuous, skipping = ThermalNormalizer(), ThermalNormalizer()
    for normalizer in (continuous, skipping):
        normalizer(first_image)
    for _ in range(10):
        continuous(first_image + 100)
        skipping.skip_image()
    assert cv2.absdiff(continuous(first_image + 100), skipping(first_image + 100)).max() <= 1
