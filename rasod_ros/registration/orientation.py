"""Mirrored and rotated thermal images: their search, and their description for the user."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from rasod_ros.imaging.homography import compute_center_jacobian, make_scaling_matrix
from rasod_ros.imaging.types import Image, Matrix, Size, get_image_size
from rasod_ros.registration.edges import ImagePyramidSequence
from rasod_ros.registration.search import search_homographies

# Two mirror axes, and the rotations by 180, 90 and 270 degrees.
_REORIENTATIONS: tuple[Callable[[Image], Image], ...] = (
    np.fliplr,
    np.flipud,
    lambda image: np.rot90(image, 2),
    lambda image: np.rot90(image, 1),
    lambda image: np.rot90(image, 3),
)
_REORIENTED_ROLLS_DEGREES = (-3, 0, 3)
_LARGE_ROLLS_DEGREES = tuple(sign * roll for sign in (-1, 1) for roll in range(12, 31, 3))
_MIN_NAMED_ROLL_DEGREES = 10


def iter_reoriented_homographies(thermal_size: Size, rgb_size: Size) -> Iterator[Matrix]:
    """Yield each mirrored or rotated map of an image of `thermal_size` onto one of `rgb_size`."""
    for reorient in _REORIENTATIONS:
        matrix, reoriented_size = _get_reorientation_matrix(reorient, thermal_size)
        yield make_scaling_matrix(reoriented_size, rgb_size) @ matrix


def search_reoriented_homographies(
    rgb_images: list[Image], thermal_images: list[Image]
) -> Iterator[Matrix]:
    """Yield the best maps from `thermal_images` to `rgb_images` per orientation and large roll."""
    rgb, thermal = ImagePyramidSequence(rgb_images), ImagePyramidSequence(thermal_images)
    for reorient in _REORIENTATIONS:
        reoriented = ImagePyramidSequence([reorient(image).copy() for image in thermal_images])
        (matrix,) = search_homographies(rgb, reoriented, 1, _REORIENTED_ROLLS_DEGREES)
        yield matrix @ _get_reorientation_matrix(reorient, thermal.size)[0]
    yield from search_homographies(rgb, thermal, 2, _LARGE_ROLLS_DEGREES)


def describe_orientation(matrix: Matrix, size: Size) -> str:
    """Return how `matrix` mirrors or rotates an image of `size`, or "" if it does neither."""
    jacobian = compute_center_jacobian(matrix, size)
    (xx, xy), (yx, yy) = jacobian
    if np.linalg.det(jacobian) < 0:
        return "mirrored left to right" if xx < yy else "mirrored top to bottom"
    roll_degrees = abs(math.degrees(math.atan2(yx - xy, xx + yy)))
    if roll_degrees < _MIN_NAMED_ROLL_DEGREES:
        return ""
    return f"rotated by {5 * round(roll_degrees / 5)} degrees"


def _get_reorientation_matrix(
    reorient: Callable[[Image], Image], size: Size
) -> tuple[Matrix, Size]:
    """Return the pixel transform of `reorient` for an image of `size`, and the resulting size."""
    source_y, source_x = (reorient(plane) for plane in np.indices(size[::-1]))
    origin, right, below = np.array(
        [source_x[(0, 0, 1), (0, 1, 0)], source_y[(0, 0, 1), (0, 1, 0)]]
    ).T
    inverse = np.vstack([np.column_stack([right - origin, below - origin, origin]), (0, 0, 1)])
    return np.linalg.inv(inverse), get_image_size(source_x)
