"""Detection of wrongly connected inputs: swapped topics, and one image on both."""

from collections.abc import Sequence
from enum import Enum

import cv2
import numpy as np

from rasod_ros.imaging.types import Image
from rasod_ros.registration.samples import FrameSample

# In 8-bit levels. Images of one camera differ by at most the rounding and compression error.
_MAX_DUPLICATE_DIFFERENCE = 1.5
# In 8-bit levels of Cr and Cb. In a thermal palette, the color is a function of the luminance or
# is saturated. In visible light it is neither.
_MIN_CHROMA_RESIDUAL, _MAX_MEDIAN_CHROMA = 2.5, 30
_MIN_RESIDUAL_RATIO = 0.3
_THUMBNAIL_SIZE = (64, 48)


class WiringFault(Enum):
    """What the two inputs carry. The values are the status messages."""

    SWAPPED = "the rgb and thermal inputs are swapped; exchange them"
    RGB_ON_BOTH = "both inputs carry the same image, in color; check the thermal input"
    THERMAL_ON_BOTH = "both inputs carry the same image, in grayscale; check the rgb input"


def find_wiring_fault(
    samples: Sequence[FrameSample], raw_pairs: Sequence[tuple[Image, Image]]
) -> WiringFault | None:
    """Return the fault that most frames show, or None.

    `raw_pairs` holds the decoded RGB and thermal images of `samples`, before normalization.
    """

    def count_natural_images(camera_index: int) -> int:
        return sum(_has_natural_color(raw_pair[camera_index]) for raw_pair in raw_pairs)

    if 2 * sum(map(_is_duplicate, samples, raw_pairs)) > len(samples):
        is_color = any(
            rgb.ndim == 3 and np.ptp(rgb[::8, ::8, :3], 2).mean() > 1 for rgb, _ in raw_pairs
        )
        return WiringFault.RGB_ON_BOTH if is_color else WiringFault.THERMAL_ON_BOTH
    if 2 * count_natural_images(1) >= len(samples) and not count_natural_images(0):
        return WiringFault.SWAPPED
    return None


def _is_duplicate(sample: FrameSample, raw_pair: tuple[Image, Image]) -> bool:
    rgb, thermal = sample.images
    # The normalization of raw counts differs between the inputs.
    if np.array_equal(*raw_pair):
        return max(sample.edge_densities) > 0
    return (
        not sample.is_blank
        and rgb.shape == thermal.shape
        and cv2.norm(rgb, thermal, cv2.NORM_L1) < _MAX_DUPLICATE_DIFFERENCE * rgb.size
    )


def _has_natural_color(image: Image) -> bool:
    """Return whether `image` has the colors of visible light, and is neither gray nor a palette."""
    if image.ndim != 3 or image.shape[2] < 3 or image.dtype != np.uint8:
        return False
    thumbnail = cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)
    pixels = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2YCrCb).reshape(-1, 3)
    # Each row holds pixels of similar luminance.
    chroma = pixels[np.argsort(pixels[:, 0], kind="stable"), 1:].reshape(-1, 64, 2) - 128.0
    residual = np.percentile(np.hypot(*(chroma - np.median(chroma, 1, keepdims=True)).T), 75)
    median_chroma = np.median(np.hypot(*chroma.T))
    min_residual = max(_MIN_CHROMA_RESIDUAL, _MIN_RESIDUAL_RATIO * median_chroma)
    return bool(residual >= min_residual and median_chroma < _MAX_MEDIAN_CHROMA)
