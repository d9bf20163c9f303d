"""Registration from point pairs that a user selected."""

import cv2
import numpy as np

from rasod_ros.imaging.homography import compute_scale_factor, is_inside_image, transform_points
from rasod_ros.imaging.types import Array, Camera, Matrix, Points, Size
from rasod_ros.registration.point_file import PointPairs
from rasod_ros.registration.result import (
    RegistrationError,
    RegistrationResult,
    compute_mean_displacement,
    is_plausible_homography,
)
from rasod_ros.registration.samples import SampledFrames

_MIN_PAIR_COUNT = 4
_MIN_PAIR_COUNT_TO_FIND_OUTLIER = 6
# The assumed selection error is one pixel of the coarser camera, and at least this fraction of
# the RGB width.
_MIN_POINT_ERROR_FRACTION = 1 / 640
# In multiples of the selection error: the limits on a residual and on the fit's uncertainty.
_MAX_RESIDUAL, _MAX_UNCERTAINTY = 8.0, 6.0
_MONTE_CARLO_TRIAL_COUNT = 32


def fit_point_pairs(
    pairs: PointPairs, frames: SampledFrames | None, thermal_crop_top: int
) -> RegistrationResult:
    """Fit a homography to `pairs` by least squares.

    Args:
        pairs: Pixel coordinates in the original frames, before cropping and undistortion.
        frames: The source of the frame sizes and camera models, or None to do without.
        thermal_crop_top: The number of rows that are cropped from the top of thermal frames.

    Raises:
        RegistrationError: The pairs are too few, outside a frame, inconsistent or degenerate.
    """
    pair_count = len(pairs.line_numbers)
    if pair_count < _MIN_PAIR_COUNT:
        raise RegistrationError(
            f"{pairs.path} has {pair_count} different pairs; "
            f"at least {_MIN_PAIR_COUNT} are required, and 8 are recommended"
        )
    thermal, rgb = pairs.thermal - (0, thermal_crop_top), pairs.rgb
    if frames is None:
        thermal_size, rgb_size = _compute_enclosing_size(thermal), _compute_enclosing_size(rgb)
    else:
        thermal_size, rgb_size = frames.thermal_size, frames.rgb_size
        _check_inside_frame(pairs, "thermal", thermal, thermal_size)
        _check_inside_frame(pairs, "rgb", rgb, rgb_size)
        if frames.camera_models.thermal is not None:
            thermal = frames.camera_models.thermal.undistort_points(thermal, thermal_size)
        if frames.camera_models.rgb is not None:
            rgb = frames.camera_models.rgb.undistort_points(rgb, rgb_size)
    matrix = _fit_homography(thermal, rgb)
    is_plausible = is_plausible_homography(matrix, thermal_size)
    thermal_pixel_size = compute_scale_factor(matrix, thermal_size) if is_plausible else 1
    point_error_px = max(thermal_pixel_size, _MIN_POINT_ERROR_FRACTION * rgb_size[0], 1)
    residuals = _compute_residuals(matrix, thermal, rgb)
    is_collinear = _is_collinear(thermal) or _is_collinear(rgb)
    if not is_collinear and residuals.max() > _MAX_RESIDUAL * point_error_px:
        location = "each pair"
        if pair_count >= _MIN_PAIR_COUNT_TO_FIND_OUTLIER:
            location = f"line {pairs.line_numbers[_find_outlier(thermal, rgb)]}"
        raise RegistrationError(
            f"{pairs.path}: the pairs disagree by up to {residuals.max():.0f} px; check {location}"
        )
    rng = np.random.default_rng(0)
    refits = (
        _fit_homography(thermal, rng.normal(rgb, point_error_px))
        for _ in range(_MONTE_CARLO_TRIAL_COUNT)
    )
    uncertainty_px = np.mean(
        [compute_mean_displacement(matrix, refit, thermal_size, rgb_size) for refit in refits]
    )
    is_stable = uncertainty_px <= _MAX_UNCERTAINTY * point_error_px
    if is_collinear or not is_plausible or not is_stable:
        raise RegistrationError(
            f"{pairs.path}: the {pair_count} points are too close together, along one line, or "
            "mismatched; check them, and add pairs near the corners of the view"
        )
    return RegistrationResult(matrix, _summarize_residuals(residuals))


def _summarize_residuals(residuals: Array) -> str:
    if len(residuals) == _MIN_PAIR_COUNT:
        return "4 pairs always fit exactly, so errors cannot be detected; 8 are recommended"
    return f"{len(residuals)} pairs fit to {residuals.mean():.1f} px, at most {residuals.max():.1f}"


def _check_inside_frame(pairs: PointPairs, camera: Camera, points: Points, size: Size) -> None:
    # The margin of one pixel admits tools with 1-based coordinates.
    outside_indices = np.flatnonzero(~is_inside_image(points + 1, (size[0] + 2, size[1] + 2)))
    if len(outside_indices):
        raise RegistrationError(
            f"{pairs.path} line {pairs.line_numbers[outside_indices[0]]}: the {camera} point is "
            f"outside the {size[0]}x{size[1]} frame; check the columns, and select points at the "
            "original resolution"
        )


def _is_collinear(points: Points) -> bool:
    major_extent, minor_extent = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return not minor_extent > 0.02 * major_extent


def _compute_enclosing_size(points: Points) -> Size:
    width, height = np.maximum(points.max(0), 0) + 2
    return int(width), int(height)


def _fit_homography(thermal: Points, rgb: Points) -> Matrix:
    """Return the least-squares homography, or the zero matrix if there is none."""
    matrix, _ = cv2.findHomography(thermal, rgb)
    return np.zeros((3, 3)) if matrix is None or not np.isfinite(matrix).all() else matrix


def _compute_residuals(matrix: Matrix, thermal: Points, rgb: Points) -> Array:
    return np.hypot(*(transform_points(matrix, thermal) - rgb).T)


def _find_outlier(thermal: Points, rgb: Points) -> int:
    """Return the index of the pair whose removal minimizes the squared residuals."""

    def compute_leave_one_out_error(index: int) -> float:
        remaining = np.delete(thermal, index, 0), np.delete(rgb, index, 0)
        return float((_compute_residuals(_fit_homography(*remaining), *remaining) ** 2).sum())

    return min(range(len(rgb)), key=compute_leave_one_out_error)
