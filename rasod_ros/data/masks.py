"""Binarization of ground-truth masks.

A label image (classes, instances or colors) is foreground wherever it is nonzero. A two-level mask
with antialiased edges or compression noise is thresholded at half of its range, as the benchmarks
do. Labels form regions of one value, and edges and noise do not.
"""

import cv2
import numpy as np

from rasod_ros.imaging.types import Image

# For a 0/255 mask this equals the benchmarks' threshold of 128.
_THRESHOLD_FRACTION = 128 / 255
_MAX_LABEL_COUNT = 32
_MIN_WHITE_LEVEL = 224
_MIN_UNIFORM_FRACTION = 0.5
_MAX_JPEG_NOISE_LEVEL = 16
# It exceeds JPEG's 8×8 blocks, which heavy compression makes uniform at any level.
_PLATEAU_KERNEL = np.ones((9, 9), np.uint8)


def binarize_mask(image: Image, *, is_jpeg: bool = False) -> Image:
    """Convert a gray or color `image` to a boolean mask. `is_jpeg` states that it may be noisy."""
    if image.ndim == 3:
        image = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    if is_jpeg and image.dtype == np.uint8:
        return _binarize_jpeg(image)
    max_value = float(image.max())
    threshold = max_value * _THRESHOLD_FRACTION
    is_integer = image.dtype.kind in "iu"
    # An integer threshold avoids converting the image to floats.
    mask, is_nonzero = image > (int(threshold) if is_integer else threshold), image > 0
    is_low = is_nonzero & ~mask
    if not is_low.any() or max_value <= 1:
        return mask
    has_small_labels = is_integer and max_value <= _MAX_LABEL_COUNT
    return is_nonzero if has_small_labels or _has_label_regions(image, is_low) else mask


def _has_label_regions(image: Image, is_low: Image) -> bool:
    """Return whether the nonzero pixels below the threshold, `is_low`, are labels."""
    if image.min() > 0:
        return False
    if image.dtype == np.uint8 and (max_value := int(image.max())) >= _MIN_WHITE_LEVEL:
        histogram = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel()
        # Noise affects both levels of a black and white mask.
        if np.count_nonzero(histogram) > _MAX_LABEL_COUNT or histogram[max_value - 1]:
            return False
    pixels = image[:-1, :-1]
    is_uniform = is_low[:-1, :-1] & (pixels == image[1:, :-1]) & (pixels == image[:-1, 1:])
    return bool(np.count_nonzero(is_uniform) >= _MIN_UNIFORM_FRACTION * np.count_nonzero(is_low))


def _binarize_jpeg(image: Image) -> Image:
    """Threshold at half of the lowest level that fills a region and exceeds the noise."""
    min_value, max_value = int(image.min()), int(image.max())
    is_plateau = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _PLATEAU_KERNEL) == 0
    if max_value <= _MAX_JPEG_NOISE_LEVEL:
        # These are class numbers if they have a clean background, and otherwise only noise.
        has_background = (is_plateau & (image == min_value)).any()
        return cv2.medianBlur(image, 3) > (min_value if has_background else max_value)
    levels = image[is_plateau]
    noise_limit = int(levels.min(initial=max_value)) + _MAX_JPEG_NOISE_LEVEL
    lowest_level = int(levels[levels > min(noise_limit, 255)].min(initial=max_value))
    threshold = int(max_value * _THRESHOLD_FRACTION)
    return image > (threshold if lowest_level > threshold else lowest_level // 2)
