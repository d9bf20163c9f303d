import dataclasses
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from rasod_ros.errors import FrameError
from rasod_ros.imaging.camera_model import (
    CameraModel,
    get_output_info_fields,
    is_rectified,
    rectify_camera_info,
)
from tests.helpers.bags import make_camera_info


def test_ray_projects_to_its_pixel_at_any_resolution():
    camera_matrix = np.array([[500.0, 0, 319.5], [0, 500, 239.5], [0, 0, 1]])
    model = CameraModel((640, 480), tuple(camera_matrix.ravel()), (-0.2, 0.05, 0, 0, 0))
    ray = model.compute_ray((500, 100), (640, 480), undistorted=False)
    pixel, _ = cv2.projectPoints(
        ray[None], np.zeros(3), np.zeros(3), camera_matrix, np.array(model.distortion)
    )
    assert np.linalg.norm(ray) == pytest.approx(1)
    assert pixel.ravel() == pytest.approx((500, 100), abs=0.1)
    assert model.compute_ray((249.75, 49.75), (320, 240), undistorted=False) == pytest.approx(ray)


def test_uncalibrated_camera_info_is_rejected():
    with pytest.raises(FrameError, match="calibrate"):
        CameraModel.from_camera_info(SimpleNamespace(k=[0.0] * 9, width=640, height=480))


def test_fisheye_is_the_equidistant_model():
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    fields = {"k": [170, 0, 160, 0, 170, 120, 0, 0, 1], "d": [-0.02, 0.01, 0, 0], "roi": roi}
    fields |= {"binning_x": 0, "binning_y": 0}
    fisheye, equidistant = (
        CameraModel.from_camera_info(
            SimpleNamespace(distortion_model=name, width=320, height=240, **fields)
        )
        for name in ("fisheye", "equidistant")
    )
    assert fisheye == equidistant


@pytest.mark.parametrize(
    ("topic", "rectified", "expected"),
    [
        ("/camera/image_rect_color/compressed", "auto", True),
        ("/zed/rgb/color/rect/image", "auto", True),
        ("/direct/corrected/image_raw", "auto", False),
        ("/camera/image_rect", "thermal", False),
        ("/camera/image", "rgb", True),
    ],
)
def test_rectification_follows_parameter_or_topic_name(topic, rectified, expected):
    assert is_rectified("rgb", topic, rectified) is expected


def test_rectified_camera_without_projection_matrix_has_no_model():
    camera_info = dataclasses.replace(make_camera_info((-0.3, 0, 0, 0, 0)), p=np.zeros(12))
    with pytest.raises(FrameError, match="calibrate"):
        CameraModel.from_camera_info(rectify_camera_info(camera_info))


@pytest.mark.parametrize(
    ("info_size", "binning_x", "expected_fx_cy"),
    [((160, 124), 0, (160, 58)), ((160, 120), 0, (160, 60)), ((320, 124), 2, (160, 58))],
)
def test_model_fits_calibration_before_or_after_crop(info_size, binning_x, expected_fx_cy):
    camera_info = dataclasses.replace(make_camera_info(size=info_size), binning_x=binning_x)
    model = CameraModel.from_camera_info(camera_info).fit_to_frames((160, 120), 4, 0)
    assert (model.intrinsics[0], model.intrinsics[5]) == pytest.approx(expected_fx_cy)


def test_output_camera_info_describes_scaled_frames():
    camera_info = make_camera_info(size=(320, 240))
    model = CameraModel.from_camera_info(camera_info).fit_to_frames((160, 120))
    fields = get_output_info_fields(camera_info, model, undistorted=False)
    assert CameraModel.from_camera_info(dataclasses.replace(camera_info, **fields)) == model
