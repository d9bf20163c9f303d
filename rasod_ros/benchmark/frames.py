"""The input images of the benchmark."""

from itertools import cycle, islice

import cv2
import numpy as np

from rasod_ros.data.source import Source, SourceFrame
from rasod_ros.errors import SourceError
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import Image, Size

ImagePair = tuple[Image, Image]
"""An 8-bit RGB image and an 8-bit thermal image."""

VGA_SIZE = (640, 480)
_PAIR_COUNT = 8
_MAX_STRIDE = 15
# The largest sensor width of common thermal cameras.
_MAX_THERMAL_WIDTH = 640


def sample_image_pairs(source: Source) -> list[ImagePair]:
    """Return eight VGA image pairs from the start of `source`.

    Each pair is shifted horizontally by its index, so that no camera is reported as frozen even
    if `source` has a single frame.

    Raises:
        SourceError: None of the sampled frames has both an RGB and a thermal image.
    """
    stride = min(max(len(source) // _PAIR_COUNT, 1), _MAX_STRIDE)
    image_pairs = [
        (normalize_rgb(frame.rgb), ThermalNormalizer()(frame.thermal))
        for frame in islice(source, 0, _PAIR_COUNT * stride, stride)
        if frame.rgb is not None and frame.thermal is not None
    ]
    if not image_pairs:
        raise SourceError(
            f"source {source.name} starts with no pair of RGB and thermal images; "
            "use a source with both cameras"
        )
    repeated_pairs = islice(cycle(resize_image_pairs(image_pairs, VGA_SIZE)), _PAIR_COUNT)
    return [
        (np.roll(rgb, index, 1), np.roll(thermal, index, 1))
        for index, (rgb, thermal) in enumerate(repeated_pairs)
    ]


def resize_image_pairs(image_pairs: list[ImagePair], frame_size: Size) -> list[ImagePair]:
    """Resize to `frame_size` (width, height), limiting thermal images to a width of 640 pixels."""
    width, height = frame_size
    thermal_width = min(width, _MAX_THERMAL_WIDTH)
    thermal_size = (thermal_width, max(height * thermal_width // width, 1))
    return [
        (cv2.resize(rgb, frame_size), cv2.resize(thermal, thermal_size))
        for rgb, thermal in image_pairs
    ]


def convert_thermal_to_counts(image_pairs: list[ImagePair]) -> list[ImagePair]:
    """Convert each thermal image of `image_pairs` to 16-bit counts, as a raw camera sends."""
    return [(rgb, 7000 + 2 * thermal.astype(np.uint16)) for rgb, thermal in image_pairs]


def to_source_frames(image_pairs: list[ImagePair]) -> list[SourceFrame]:
    """Wrap `image_pairs` as unnamed frames that a player can publish."""
    return [SourceFrame("", rgb, thermal) for rgb, thermal in image_pairs]


def format_frame_size(frame_size: Size) -> str:
    """Format `frame_size` (width, height) as a report key, such as 640x480."""
    return "{}x{}".format(*frame_size)
