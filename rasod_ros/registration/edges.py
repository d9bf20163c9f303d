"""Edge orientation fields, which are comparable between RGB and thermal in either polarity."""

import copy
import math
from collections.abc import Sequence

import cv2
import numpy as np

from rasod_ros.imaging.homography import compute_scale_factor
from rasod_ros.imaging.types import Array, Image, Matrix, Size, get_image_size

_PYRAMID_LEVEL_COUNT = 3
# In (8-bit levels per pixel)². A gradient well below this is quantization noise.
_GRADIENT_ENERGY_FLOOR = 0.02
# In grid pixels: the support of a derivative, and the window of local normalization.
_EROSION_KERNEL_SIZE = 5
_NORMALIZATION_WINDOW = (9, 9)
# A camera is moving if its pixels typically vary over this many levels. A pixel that varies by
# at most this fraction of the typical range is static.
_MIN_MOTION_RANGE = 40
_MAX_STATIC_RANGE_FRACTION = 0.1
_MIN_CAPTION_LEVEL = 245
_CAPTION_KERNEL_SIZE = 7


class ImagePyramidSequence:
    """Gaussian pyramids of one camera's `images`, which are 8-bit gray and of equal size."""

    def __init__(self, images: Sequence[Image]) -> None:
        self.size = get_image_size(images[0])
        self._levels = [list(images)]
        for _ in range(_PYRAMID_LEVEL_COUNT - 1):
            self._levels.append(
                [cv2.pyrDown(image.astype(np.float32)) for image in self._levels[-1]]
            )
        self._scene_mask = _compute_scene_mask(images)

    def __len__(self) -> int:
        return len(self._levels[0])

    def __getitem__(self, frame_slice: slice) -> "ImagePyramidSequence":
        subsequence = copy.copy(self)
        subsequence._levels = [level[frame_slice] for level in self._levels]
        return subsequence

    def subsample_frames(self, max_count: int) -> "ImagePyramidSequence":
        """Return at most `max_count` evenly spaced frames."""
        return self[:: math.ceil(len(self) / max_count)]

    def compute_edge_fields(self, image_to_grid: Matrix, grid_size: Size) -> Array:
        """Warp each frame by `image_to_grid` and return its orientation field, N×H×W complex.

        The field is 0 outside the scene. `grid_size` is (W, H).
        """
        downscale_factor = 1.2 / compute_scale_factor(image_to_grid, self.size)
        level = int(np.clip(np.log2(downscale_factor), 0, _PYRAMID_LEVEL_COUNT - 1))
        level_to_grid = image_to_grid @ np.diag([2.0**level, 2.0**level, 1])
        fields = np.empty((len(self), grid_size[1], grid_size[0]), np.complex64)
        for field, image in zip(fields, self._levels[level], strict=True):
            warped = cv2.warpPerspective(
                image.astype(np.float32, copy=False),
                level_to_grid,
                grid_size,
                borderMode=cv2.BORDER_REPLICATE,
            )
            field.real, field.imag = _compute_orientation_field(warped)
        fields *= self._warp_scene_mask(image_to_grid, grid_size)
        return fields

    def _warp_scene_mask(self, image_to_grid: Matrix, grid_size: Size) -> Image:
        """Return 1 where a derivative on the grid depends only on scene pixels."""
        mask = cv2.warpPerspective(
            self._scene_mask, image_to_grid, grid_size, flags=cv2.INTER_NEAREST
        )
        kernel = np.ones((_EROSION_KERNEL_SIZE, _EROSION_KERNEL_SIZE), np.uint8)
        return cv2.erode(mask, kernel, borderValue=(0,))


def _compute_orientation_field(image: Image) -> list[Array]:
    """Return the real and imaginary parts of the squared, locally normalized gradient.

    Squaring doubles the angle, which removes the polarity. Subtracting the local mean makes the
    field depend on edge positions instead of on the scene's dominant orientation.
    """
    dx, dy = (cv2.Sobel(image, cv2.CV_32F, order, 1 - order, scale=1 / 8) for order in (1, 0))
    dx_squared, dy_squared = dx * dx, dy * dy
    energy = dx_squared + dy_squared
    energy_floor = _GRADIENT_ENERGY_FLOOR + 0.05 * cv2.mean(energy)[0]
    weight = 1 / (energy + cv2.blur(energy, _NORMALIZATION_WINDOW) + energy_floor)
    components = ((dx_squared - dy_squared) * weight, 2 * dx * dy * weight)
    return [component - cv2.blur(component, _NORMALIZATION_WINDOW) for component in components]


def _compute_scene_mask(images: Sequence[Image]) -> Image:
    """Return 0 near captions and padding, which can match between cameras in unrelated scenes."""
    minimum = np.minimum.reduce(images)
    pixel_range = np.maximum.reduce(images) - minimum
    kernel = np.ones((_CAPTION_KERNEL_SIZE, _CAPTION_KERNEL_SIZE), np.uint8)
    if (typical_range := float(np.percentile(pixel_range, 75))) >= _MIN_MOTION_RANGE:
        overlay_mask = (pixel_range <= _MAX_STATIC_RANGE_FRACTION * typical_range).view(np.uint8)
    else:
        # With a static camera, a caption is distinguishable only by its thin white strokes.
        white_mask = (minimum >= _MIN_CAPTION_LEVEL).view(np.uint8)
        overlay_mask = cv2.morphologyEx(white_mask, cv2.MORPH_TOPHAT, kernel)
    return 1 - cv2.dilate(overlay_mask, kernel)
