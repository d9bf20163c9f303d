import cv2
import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.data.factory import open_source
from rasod_ros.data.source import SourceSelection
from rasod_ros.errors import FrameError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.warping import InputWarper
from tests.helpers.cameras import distort_image, make_mounting_homography, render_thermal_view
from tests.helpers.images import compute_iou, compute_mean_absolute_error

IMAGE_SIZE = (640, 480)
INTRINSICS = (500.0, 0.0, 319.5, 0.0, 500.0, 239.5, 0.0, 0.0, 1.0)
PREPROCESSING = Preprocessing()


def compute_warp_error(warped, original):
    return compute_mean_absolute_error(warped, PREPROCESSING.resize_image(original))


def warp_narrow_thermal_view(image, camera_model=None, *, mirrored=False):
    matrix = make_mounting_homography(IMAGE_SIZE, IMAGE_SIZE, view_ratio=0.4, roll_degrees=4)
    matrix = matrix @ [[-1, 0, 639], [0, 1, 0], [0, 0, 1]] if mirrored else matrix
    alignment = Alignment.from_matrix(
        matrix, IMAGE_SIZE, IMAGE_SIZE, undistorted=bool(camera_model)
    )
    warper = InputWarper(PREPROCESSING, alignment)
    return warper(None, image, IMAGE_SIZE, CameraModels(thermal=camera_model))


@pytest.mark.parametrize("rgb_size", [IMAGE_SIZE, (1280, 960)])
def test_alignment_maps_thermal_to_rgb_frame_at_any_resolution(source_frame, rgb_size):
    homography = ((2.3, 0.1, -60.0), (-0.1, 2.3, -20.0), (1e-4, 0.0, 1.0))
    warper = InputWarper(PREPROCESSING, Alignment(homography, IMAGE_SIZE, (340, 256)))
    thermal = render_thermal_view(source_frame.thermal, homography, (340, 256))
    inputs = warper(None, thermal, rgb_size, CameraModels())
    assert compute_warp_error(inputs.thermal, source_frame.thermal) < 1


@pytest.mark.parametrize(
    "camera_model",
    [
        CameraModel(IMAGE_SIZE, INTRINSICS, (-0.25, 0.06, 0.002, 0, 0)),
        CameraModel(IMAGE_SIZE, INTRINSICS, (0.05, 0.01, 0, 0), "equidistant"),
    ],
)
def test_both_cameras_are_undistorted_before_alignment(source_frame, camera_model):
    translation = ((1.0, 0.0, 12.0), (0.0, 1.0, -8.0), (0.0, 0.0, 1.0))
    rgb = distort_image(camera_model, source_frame.rgb)
    thermal = distort_image(
        camera_model, render_thermal_view(source_frame.thermal, translation, IMAGE_SIZE)
    )
    warper = InputWarper(PREPROCESSING, Alignment(translation))
    inputs = warper(rgb, thermal, IMAGE_SIZE, CameraModels(camera_model, camera_model))
    assert compute_mean_absolute_error(rgb, source_frame.rgb) > 3
    assert compute_warp_error(inputs.rgb, source_frame.rgb) < 3
    assert compute_warp_error(inputs.thermal, source_frame.thermal) < 1


@pytest.mark.parametrize("offset_x", [20.0, 300.0])
def test_partial_thermal_coverage_keeps_iou_and_reliability(source_frame, tmp_path, offset_x):
    homography = ((1.0, 0.0, offset_x), (0.0, 1.0, 120.0), (0.0, 0.0, 1.0))
    Alignment(homography).save(tmp_path / "rig.yaml")
    thermal = render_thermal_view(source_frame.thermal, homography, (320, 240))
    # Simulate the camera's gain control, which stretches a low-contrast background.
    thermal = cv2.normalize(thermal, None, 30, 220, cv2.NORM_MINMAX)
    result = Detector(alignment=tmp_path / "rig.yaml")(source_frame.rgb, thermal)
    assert compute_iou(result.saliency, source_frame.mask) > 0.75
    assert min(result.reliability.rgb, result.reliability.thermal) > 0.5


@pytest.mark.parametrize("view_ratio", [0.5, 0.75])
def test_reliability_detects_thermal_failure_with_partial_coverage(
    reference_directory, tmp_path, view_ratio
):
    thermal_size = (320, 240)
    homography = make_mounting_homography(
        thermal_size, IMAGE_SIZE, view_ratio=view_ratio, roll_degrees=3, shift=(20, -10)
    )
    alignment = Alignment.from_matrix(homography, IMAGE_SIZE, thermal_size, undistorted=False)
    alignment.save(tmp_path / "rig.yaml")
    detector = Detector(alignment=tmp_path / "rig.yaml")
    noise = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
    source = open_source(reference_directory / "data/road", selection=SourceSelection(stride=75))
    assert len(source) > 0
    for frame in source:
        rgb = cv2.resize(frame.rgb, IMAGE_SIZE)
        thermal = render_thermal_view(
            cv2.resize(frame.thermal, IMAGE_SIZE), homography, thermal_size
        )
        healthy, *failed = (
            detector(rgb, image).reliability.thermal for image in (thermal, thermal * 0, noise)
        )
        assert healthy > 0.5 > max(failed)


@pytest.mark.parametrize("mirrored", [False, True])
def test_thermal_coverage_border_is_blended(mirrored):
    ramp = np.tile(np.linspace(0, 255, 640).astype(np.uint8), (480, 1))
    inputs = warp_narrow_thermal_view(ramp, mirrored=mirrored)
    assert inputs.coverage.mean() == pytest.approx(0.16, abs=0.01)
    assert max(np.abs(np.diff(inputs.thermal.astype(int), axis=axis)).max() for axis in (0, 1)) < 15
    assert np.ptp(inputs.thermal[:40]) == 0


def test_coverage_excludes_non_monotonic_distortion_regions(source_frame):
    camera_model = CameraModel(IMAGE_SIZE, INTRINSICS, (-0.2, 0, 0, 0, 0))
    inputs = warp_narrow_thermal_view(source_frame.thermal, camera_model)
    assert inputs.coverage[100:156, 100:156].all()
    assert inputs.coverage.sum() == inputs.coverage[35:-35, 35:-35].sum()


@pytest.mark.parametrize(
    ("stored_fields", "expected_warning"),
    [
        ({"thermal_size": (640, 476), "undistorted": False}, None),
        ({"thermal_size": (640, 240)}, "crop"),
        ({"undistorted": True}, "undistort"),
    ],
)
def test_alignment_mismatch_is_logged_once(source_frame, caplog, stored_fields, expected_warning):
    alignment = Alignment(((1, 0, 0), (0, 1, 0), (0, 0, 1)), IMAGE_SIZE, **stored_fields)
    warper = InputWarper(PREPROCESSING, alignment)
    for _ in range(2):
        warper(source_frame.rgb, source_frame.thermal, IMAGE_SIZE, CameraModels())
    assert len(caplog.messages) == (1 if expected_warning else 0)
    assert all(expected_warning in message for message in caplog.messages)


def test_alignment_outside_rgb_frame_raises_frame_error(source_frame):
    warper = InputWarper(PREPROCESSING, Alignment(((1, 0, 5000), (0, 1, 0), (0, 0, 1))))
    with pytest.raises(FrameError, match="rasod align"):
        warper(source_frame.rgb, source_frame.thermal, IMAGE_SIZE, CameraModels())
