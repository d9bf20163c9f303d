"""Copy-paste augmentation: people from one real image pair, at any scale, in another."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.random_fields import sample_log_uniform

# A standing person's height over width, and the pixel height needed for a usable outline.
_MIN_ASPECT_RATIO, _MIN_SOURCE_HEIGHT = 1.7, 45
_MAX_UPSCALING = 1.5
# 12 pixels in 480 rows.
_MIN_HEIGHT_FRACTION = 0.025
_MARGIN_PIXELS = 2


class LabeledPair(NamedTuple):
    """8-bit images of one size: H×W×3, H×W, and an H×W mask that is 255 on objects."""

    rgb: Image
    thermal: Image
    mask: Image


def crop_upright_objects(pair: LabeledPair) -> list[LabeledPair]:
    """Return a crop of each complete, upright connected component of `pair.mask`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pair.mask)
    crops = []
    for label, (left, top, width, height, _) in enumerate(stats[1:], 1):
        right, bottom = left + width + _MARGIN_PIXELS, top + height + _MARGIN_PIXELS
        left, top = left - _MARGIN_PIXELS, top - _MARGIN_PIXELS
        is_inside = min(left, top) >= 0 and right <= labels.shape[1] and bottom <= len(labels)
        if is_inside and height >= max(_MIN_SOURCE_HEIGHT, _MIN_ASPECT_RATIO * width):
            region = np.s_[top:bottom, left:right]
            mask = (labels[region] == label) * np.uint8(255)
            crops.append(LabeledPair(pair.rgb[region], pair.thermal[region], mask))
    return crops


def paste_objects(
    target: LabeledPair, objects: list[LabeledPair], max_height_fraction: float, rng: Generator
) -> LabeledPair:
    """Return a copy of `target` with one to five of `objects` pasted at a similar random scale.

    `max_height_fraction` limits their height, as a fraction of the height of `target`.
    """
    result = LabeledPair(*(image.copy() for image in target))
    base_fraction = sample_log_uniform(_MIN_HEIGHT_FRACTION, max_height_fraction, rng)
    for index in rng.integers(len(objects), size=rng.choice([1, 1, 2, 3, 5])):
        height = base_fraction * rng.uniform(1, 1.4) * len(target.mask)
        _paste_object(result, objects[index], height, rng)
    return result


def _paste_object(
    target: LabeledPair, source: LabeledPair, height_pixels: float, rng: Generator
) -> None:
    source_size, target_size = (np.array(pair.mask.shape[::-1]) for pair in (source, target))
    scale = min(height_pixels / source_size[1], _MAX_UPSCALING, *(0.9 * target_size / source_size))
    width, height = np.maximum(source_size * scale, 1).astype(int).tolist()
    step = int(rng.choice([1, -1]))
    rgb, thermal, mask = (
        cv2.resize(image[:, ::step], (width, height), interpolation=cv2.INTER_AREA)
        for image in source
    )
    left = int(rng.integers(target_size[0] - width + 1))
    top = int((target_size[1] - height) * rng.beta(3, 2))
    region = np.s_[top : top + height, left : left + width]
    alpha = mask.astype(np.float32) / 255

    rgb_gain = np.sqrt((target.rgb[region].mean() + 20) / (rgb.mean() + 20))
    rgb = cv2.convertScaleAbs(rgb, alpha=float(np.clip(rgb_gain, 0.4, 1.5)))
    target.rgb[region] = cv2.blendLinear(rgb, target.rgb[region], alpha, 1 - alpha)

    # A person is warmer than the background, except in front of sunlit surfaces.
    background_level = float(target.thermal[region].mean())
    contrast = rng.uniform(20, 120) if background_level < 190 else rng.uniform(-70, 50)
    gain = rng.uniform(0.5, 1.1)
    object_level = float((thermal * alpha).sum() / (alpha.sum() + 1e-6))
    offset = min(background_level + contrast, 235) - gain * object_level
    thermal = cv2.addWeighted(thermal, gain, thermal, 0, offset)
    thermal_alpha = cv2.GaussianBlur(alpha, (3, 3), rng.uniform(0.3, 0.9))
    target.thermal[region] = cv2.blendLinear(
        thermal, target.thermal[region], thermal_alpha, 1 - thermal_alpha
    )
    np.maximum(target.mask[region], mask, out=target.mask[region])
