"""3×3 transforms of pixel coordinates, where (0, 0) is the center of the top-left pixel."""

import cv2
import numpy as np

from rasod_ros.imaging.types import Array, Matrix, Points, Size


def make_scaling_matrix(source_size: Size, target_size: Size) -> Matrix:
    """Return the transform for an image that is resized from `source_size` to `target_size`."""
    scale_x, scale_y = np.divide(target_size, source_size)
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def make_translation_matrix(x: float, y: float) -> Matrix:
    """Return the transform that shifts by `x` pixels to the right and `y` pixels down."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def transform_points(matrix: Matrix, points: Points) -> Points:
    """Apply the homography `matrix` to N×2 `points`."""
    return cv2.perspectiveTransform(np.asarray(points, float).reshape(-1, 1, 2), matrix)[:, 0]


def get_image_corners(size: Size) -> Points:
    """Return the outer corners of an image of `size`, clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5


def make_point_grid(size: Size, points_per_axis: int = 16) -> Points:
    """Return `points_per_axis`² uniformly spaced points in an image of `size`."""
    indices = np.indices((points_per_axis, points_per_axis)).reshape(2, -1).T
    return (indices + 0.5) / points_per_axis * size - 0.5


def is_inside_image(points: Points, size: Size) -> Array:
    """Return a boolean mask of the `points` that lie within an image of `size`."""
    x, y = points.T + 0.5
    return (x >= 0) & (x <= size[0]) & (y >= 0) & (y <= size[1])


def compute_center_jacobian(matrix: Matrix, size: Size) -> Matrix:
    """Return the 2×2 Jacobian of `matrix` at the center of a source image of `size`."""
    center, right, below = transform_points(matrix, np.divide(size, 2) + [[0, 0], [1, 0], [0, 1]])
    return np.column_stack([right - center, below - center])


def compute_scale_factor(matrix: Matrix, size: Size) -> float:
    """Return the linear scale of `matrix` at the center of a source image of `size`."""
    return float(np.sqrt(abs(np.linalg.det(compute_center_jacobian(matrix, size)))))
