"""The result of either registration method, and the measures that validate it."""

import math
from dataclasses import dataclass

import numpy as np

from rasod_ros.errors import RasodError
from rasod_ros.imaging.homography import (
    compute_center_jacobian,
    get_image_corners,
    is_inside_image,
    make_point_grid,
    transform_points,
)
from rasod_ros.imaging.types import Matrix, Size

_MAX_CORNER_DEPTH_RATIO = 3


class RegistrationError(RasodError):
    """The frames or point pairs do not determine the homography."""


@dataclass(frozen=True)
class RegistrationResult:
    """An estimated homography and its quality."""

    matrix: Matrix
    """From thermal to RGB pixels."""
    quality_summary: str
    """The residuals or the significance, as text for the user."""

    def describe_geometry(self, rgb_size: Size, thermal_size: Size) -> str:
        """Describe the thermal field of view, roll and offset at `rgb_size` and `thermal_size`."""
        jacobian = compute_center_jacobian(self.matrix, thermal_size)
        x_axis, y_axis = jacobian.T * np.array(thermal_size)[:, None]
        thermal_center = transform_points(self.matrix, get_image_corners(thermal_size).mean(0))[0]
        offset_x, offset_y = thermal_center - get_image_corners(rgb_size).mean(0)
        roll_degrees = math.degrees(math.atan2(-y_axis[0], y_axis[1]))
        return (
            f"Thermal spans {np.hypot(*x_axis) / rgb_size[0]:.0%} of RGB's width and "
            f"{np.hypot(*y_axis) / rgb_size[1]:.0%} of its height, is rolled by "
            f"{roll_degrees:+.1f} degrees, and is off center by "
            f"({offset_x:+.0f}, {offset_y:+.0f}) px"
        )


def compute_mean_displacement(
    reference: Matrix, candidate: Matrix, thermal_size: Size, rgb_size: Size
) -> float:
    """Return the mean distance between two thermal-to-RGB homographies, in RGB pixels.

    The mean is over the overlap of the two views under `reference`; infinite without overlap.
    """
    points = make_point_grid(thermal_size)
    expected = transform_points(reference, points)
    distances = np.hypot(*(transform_points(candidate, points) - expected).T)
    distances = distances[is_inside_image(expected, rgb_size)]
    return float(distances.mean()) if len(distances) else math.inf


def is_plausible_homography(matrix: Matrix, thermal_size: Size) -> bool:
    """Return whether `matrix` is invertible and its perspective suits two adjacent cameras."""
    depths = np.c_[get_image_corners(thermal_size), np.ones(4)] @ matrix[2]
    depths = depths * np.sign(depths[0])
    is_invertible = np.linalg.matrix_rank(matrix) == 3
    return bool(is_invertible and _MAX_CORNER_DEPTH_RATIO * depths.min() > depths.max())
