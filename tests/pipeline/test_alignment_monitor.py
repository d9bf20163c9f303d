import functools
import re

import cv2
import numpy as np
import pytest

from rasod_ros import AligningDetector, Detector
from rasod_ros.data.synthetic import SyntheticScene
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.homography import make_translation_matrix
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import get_image_size
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.alignment_monitor import AlignmentMonitor
from rasod_ros.registration.result import compute_mean_displacement
from rasod_ros.sensors.frames import CameraFrame, FramePair, Header
from rasod_ros.sensors.status import DiagnosticLevel
from tests.helpers.cameras import make_mounting_homography, render_random_scene, render_thermal_view

SIZE = (320, 240)
WINDOW_LENGTH = 6
NARROW_HOMOGRAPHY = make_mounting_homography(
    SIZE, SIZE, view_ratio=1 / 1.5, roll_degrees=3, shift=(10, -5)
)


@functools.cache
def render_scene(seed):
    """Return an aligned pair whose RGB image has weak, varied colors, as a real scene does."""
    rgb, thermal = render_random_scene(seed)
    tint = np.linspace((16, 0, -16), (-16, 0, 16), SIZE[0])
    return (0.3 * rgb + 0.7 * rgb.mean(2, keepdims=True) + tint).astype(np.uint8), thermal


def warp_thermal(homography):
    return lambda rgb, thermal: (rgb, render_thermal_view(thermal, homography, SIZE))


def make_pair(rgb, thermal, time_seconds):
    header = Header(0, "")
    frames = (
        CameraFrame("rgb", 1, header, 0, normalize_rgb(rgb), decoded_image=rgb),
        CameraFrame("thermal", 1, header, 0, ThermalNormalizer()(thermal), decoded_image=thermal),
    )
    return FramePair(*frames, header, get_image_size(rgb), time_seconds)


def feed_windows(monitor, transform=lambda *images: images, window_count=1):
    """Add pairs at 1 Hz, each of which is sampled, and return the last report."""
    for index in range(window_count * WINDOW_LENGTH):
        report = monitor.add_pair(
            make_pair(*transform(*render_scene(index)), index), CameraModels()
        )
    return report


def compute_error_px(alignment, expected):
    return compute_mean_displacement(expected, alignment.get_matrix(SIZE, SIZE), SIZE, SIZE)


def test_shift_is_corrected_survives_darkness_and_ends_when_undone():
    monitor = AlignmentMonitor(Parameters())
    assessment, status = feed_windows(monitor)
    assert status.message.startswith("verified") and assessment.correction is None
    shift_matrix = make_translation_matrix(20, -8)
    assessment, status = feed_windows(monitor, warp_thermal(shift_matrix))
    assert status.message.startswith("corrected: a camera has moved")
    assert status.values["error px"] == pytest.approx(np.hypot(20, 8), abs=1)
    assert compute_error_px(assessment.correction, shift_matrix) < 1
    dark_assessment, _ = feed_windows(monitor, lambda rgb, thermal: (rgb * 0, thermal))
    assert dark_assessment.correction == assessment.correction
    assessment, status = feed_windows(monitor)
    assert status.values["state"] == "verified" and assessment.correction is None


def test_residual_error_of_a_registered_rig_is_reported_and_not_corrected():
    monitor = AlignmentMonitor(Parameters())
    assessment, status = feed_windows(monitor, warp_thermal(make_translation_matrix(4, 0)), 2)
    assert status.values == {"state": "verified", "error px": pytest.approx(4, abs=0.5)}
    assert assessment.correction is None


def test_wrong_alignment_file_is_named_and_the_estimate_is_saved(tmp_path):
    old_path, new_path = tmp_path / "old.yaml", tmp_path / "new.yaml"
    Alignment.from_matrix(make_translation_matrix(30, 0), SIZE, SIZE, undistorted=False).save(
        old_path
    )
    parameters = Parameters(alignment=str(old_path), save_alignment=str(new_path))
    _, status = feed_windows(AlignmentMonitor(parameters), warp_thermal(NARROW_HOMOGRAPHY))
    assert status.level == DiagnosticLevel.WARN and f"{old_path} does not fit" in status.message
    assert compute_error_px(Alignment.load(new_path), NARROW_HOMOGRAPHY) < 1

    saved_bytes = new_path.read_bytes()
    monitor = AlignmentMonitor(Parameters(alignment=str(new_path), save_alignment=str(new_path)))
    _, status = feed_windows(
        monitor, warp_thermal(make_translation_matrix(2, 0) @ NARROW_HOMOGRAPHY)
    )
    assert status.values["state"] == "verified" and "exists" in status.message
    assert new_path.read_bytes() == saved_bytes


@pytest.mark.parametrize(
    ("transform", "expected_message"),
    [
        (lambda rgb, thermal: (rgb, np.flipud(thermal)), "corrected.*mirrored top to bottom"),
        (lambda rgb, thermal: (rgb, np.rot90(thermal)), "corrected.*rotated by 90 degrees"),
        (lambda rgb, thermal: (rgb, thermal[40:200, 266:53:-1]), "corrected.*left to right"),
        (lambda rgb, thermal: (thermal, rgb), "misaligned.*swapped"),
        (lambda rgb, thermal: (rgb, rgb), "misaligned.*same image, in color"),
        (lambda rgb, thermal: (thermal * np.uint16(9),) * 2, "misaligned.*same image"),
        (
            lambda rgb, thermal: (
                rgb[..., 1],
                cv2.applyColorMap(thermal, cv2.COLORMAP_INFERNO)[..., ::-1],
            ),
            "verified",
        ),
        (lambda rgb, thermal: (rgb * 0, thermal * 0), "unverified: too few edges"),
        (lambda rgb, thermal: (rgb[:180] * 0, thermal), "unverified.*their views differ"),
    ],
)
def test_input_fault_is_named(transform, expected_message):
    _, status = feed_windows(AlignmentMonitor(Parameters()), transform)
    assert re.match(expected_message, status.message)


@pytest.mark.parametrize(
    ("rgb_contrast", "expected_state"), [(1, "misaligned"), (0.1, "unverified")]
)
def test_unrelated_views_are_misaligned_unless_rgb_is_hazy(rgb_contrast, expected_state):
    monitor = AlignmentMonitor(Parameters(), is_continuous=False)
    pairs = []
    for index in range(20):
        rgb = cv2.convertScaleAbs(render_random_scene(index)[0], alpha=rgb_contrast, beta=10)
        thermal = cv2.GaussianBlur(render_scene(index + 1)[1], (0, 0), 1)
        pairs.append((make_pair(rgb, thermal, index), CameraModels()))
    assert monitor.assess_pairs(pairs).status.values["state"] == expected_state


def test_disabled_check_changes_nothing():
    monitor = AlignmentMonitor(Parameters(check_alignment=False))
    assessment, status = feed_windows(monitor, warp_thermal(NARROW_HOMOGRAPHY))
    assert assessment.estimate is None and status.message == "unverified: check_alignment is false"


def test_swapped_inputs_return_the_thermal_only_result():
    detector = AligningDetector(Parameters(input_size=64))
    for index in range(WINDOW_LENGTH):
        rgb, thermal = render_scene(index)
        result = detector(thermal, rgb, index)
    assert "swapped" in detector.alignment_status.message
    expected = Detector(input_size=64)(None, thermal, size=SIZE, alignment=result.alignment)
    assert np.array_equal(result.saliency, expected.saliency)
    assert compute_error_px(result.alignment, np.eye(3)) == 0


def test_shift_by_one_period_of_a_repeating_pattern_is_corrected():
    frame, monitor = SyntheticScene(SIZE)[40], AlignmentMonitor(Parameters())
    feed_windows(monitor, lambda *_: (frame.rgb, frame.thermal))
    shift_matrix = make_translation_matrix(-0.08 * SIZE[0], 0)
    # The knock is in the middle of a window.
    for index in range(3):
        monitor.add_pair(make_pair(frame.rgb, frame.thermal, index - 3), CameraModels())
    shifted_images = warp_thermal(shift_matrix)(frame.rgb, frame.thermal)
    assessment, _ = feed_windows(monitor, lambda *_: shifted_images, 2)
    assert compute_error_px(assessment.correction, shift_matrix) < 1
