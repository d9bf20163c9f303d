from dataclasses import replace

import numpy as np
import pytest

from rasod_ros import Tracker
from rasod_ros.errors import FrameError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from tests.helpers.cameras import distort_image, make_mounting_homography, render_thermal_view

LARGE_BOX, SMALL_BOX = (180, 150, 80, 180), (400, 200, 20, 60)
CAMERA_MODEL = CameraModel((640, 480), (500, 0, 319.5, 0, 500, 239.5, 0, 0, 1))
CAMERA_MODELS = CameraModels(CAMERA_MODEL)


def paint_boxes(background, *boxes_and_values):
    image = np.full((480, 640), background, np.float32)
    for (left, top, width, height), value in boxes_and_values:
        image[top : top + height, left : left + width] = value
    return image


def make_counts(large_c, small_c):
    """Return centikelvin counts, with a spot at 80 °C in the large box."""
    celsius = paint_boxes(10, (LARGE_BOX, large_c), (SMALL_BOX, small_c), ((210, 200, 6, 6), 80))
    return np.rint(100 * (celsius + 273.15)).astype(np.uint16)


@pytest.mark.parametrize("distortion", [(), (-0.3, 0.1, 0, 0)])
def test_temperature_is_read_through_the_alignment_and_the_lens(make_box_result, distortion):
    size = (320, 256)
    matrix = make_mounting_homography(
        size, (640, 480), view_ratio=0.6, roll_degrees=8, shift=(20, 9)
    )
    camera_model = CameraModel(size, (200, 0, 160, 0, 200, 128, 0, 0, 1), distortion or (0,) * 4)
    counts = distort_image(camera_model, render_thermal_view(make_counts(20, 34), matrix, size))
    result = make_box_result(LARGE_BOX, SMALL_BOX, (10, 10, 40, 100))
    alignment = Alignment.from_matrix(matrix, (640, 480), size, undistorted=bool(distortion))
    result.inputs = replace(result.inputs, alignment=alignment)
    tracking = Tracker(thermal_kelvin_per_count=0.01, undistort=bool(distortion)).update(
        result, 0, thermal=counts, camera_models=CameraModels(thermal=camera_model)
    )
    outside, large, small = sorted(
        tracking.objects, key=lambda tracked_object: tracked_object.centre
    )
    assert (large.temperature_median_c, large.temperature_max_c) == pytest.approx((20, 80))
    assert (small.temperature_median_c, small.temperature_max_c) == pytest.approx((34, 34))
    assert outside.temperature_median_c is None


def test_float_celsius_with_invalid_pixels_needs_only_the_offset(make_box_result):
    celsius = paint_boxes(10, (LARGE_BOX, -5.5), ((180, 150, 80, 100), np.nan))
    tracker = Tracker(thermal_kelvin_per_count=1, thermal_kelvin_offset=273.15)
    target = tracker.update(make_box_result(LARGE_BOX), 0, thermal=celsius).target
    assert target.temperature_median_c == pytest.approx(-5.5)


@pytest.mark.parametrize(("kelvin_per_count", "dtype"), [(0, np.uint16), (0.01, np.uint8)])
def test_unknown_scale_yields_no_temperature(make_box_result, kelvin_per_count, dtype):
    tracker = Tracker(thermal_kelvin_per_count=kelvin_per_count, target_min_temperature_c=0)
    thermal = make_counts(20, 34).astype(dtype)
    tracking = tracker.update(make_box_result(LARGE_BOX), 0, thermal=thermal)
    assert (tracking.objects[0].temperature_max_c, tracking.target) == (None, None)
    assert "thermal_kelvin_per_count" in tracking.reason


@pytest.mark.parametrize(
    ("settings", "expected_box"),
    [
        ({}, LARGE_BOX),
        ({"target_selection": "warmest"}, SMALL_BOX),
        ({"target_selection": "nearest"}, SMALL_BOX),
        ({"target_min_temperature_c": 28, "target_max_temperature_c": 40}, SMALL_BOX),
        ({"target_selection": "warmest", "target_max_temperature_c": 30}, LARGE_BOX),
        ({"target_min_temperature_c": 40}, None),
    ],
)
def test_target_follows_the_selection_and_persists_without_thermal_and_depth(
    make_box_result, settings, expected_box
):
    tracker = Tracker(thermal_kelvin_per_count=0.01, **settings)
    measurements = {
        "thermal": make_counts(20, 34),
        "depth": paint_boxes(9, (LARGE_BOX, 5), (SMALL_BOX, 2)),
        "camera_models": CAMERA_MODELS,
    }
    tracker.update(make_box_result(LARGE_BOX, SMALL_BOX), 0, **measurements)
    for seconds in (1, 2, 3):
        tracking = tracker.update(make_box_result(LARGE_BOX, SMALL_BOX, has_thermal=False), seconds)
    target = tracking.target
    assert (target and target.box) == (expected_box and pytest.approx(expected_box, abs=3))
    assert {tracked_object.temperature_median_c for tracked_object in tracking.objects} == {None}


@pytest.mark.parametrize("unit", ["meters", "millimeters"])
def test_position_and_size_ignore_holes_and_background(make_box_result, unit):
    # The depth image has half the resolution, and a third of the region shows the wall behind.
    depth = paint_boxes(9, ((205, 150, 55, 180), 4), ((180, 150, 80, 50), np.nan), (SMALL_BOX, 0))
    depth = depth if unit == "meters" else np.nan_to_num(1000 * depth).astype(np.uint16)
    large, small = (
        Tracker()
        .update(
            make_box_result(LARGE_BOX, SMALL_BOX),
            0,
            depth=depth[::2, ::2],
            camera_models=CAMERA_MODELS,
        )
        .objects
    )
    assert large.position == pytest.approx((-0.8, 0, 4), abs=0.01)
    assert large.box_3d.centre == pytest.approx((-0.8, 0, 4), abs=0.01)
    assert large.box_3d.size == pytest.approx((0.64, 1.44, 0), abs=0.02)
    assert small.position is None


@pytest.mark.parametrize("depth", [np.ones((480, 640), np.uint8), np.ones((480, 848), np.uint16)])
def test_unsupported_depth_is_rejected(make_box_result, depth):
    with pytest.raises(FrameError, match="depth"):
        Tracker().update(make_box_result(LARGE_BOX), 0, depth=depth, camera_models=CAMERA_MODELS)
