"""Conversion of low-resolution logits to full-resolution probability maps."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from rasod_ros.imaging.types import Image, Size

# A float32 strip of this many columns stays in a core's cache between the steps of the sigmoid.
_STRIP_WIDTH = 192
# A map of up to this many pixels is faster to compute in one piece.
_MAX_UNDIVIDED_PIXELS = 500_000
# Below this probability, round(255 × probability) is 0.
_MIN_NONZERO_PROBABILITY = 0.5 / 255
# Covers the rounding errors of the interpolation and of the sigmoid.
_LOGIT_MARGIN = 1e-3


def compute_probability(logits: Image, size: Size) -> Image:
    """Resize `logits` to `size`, a (width, height), and return their sigmoid as float32."""
    return _apply_sigmoid(cv2.resize(-logits, size))


def compute_uint8_probability(logits: Image, size: Size) -> Image:
    """Return round(255 × `compute_probability(logits, size)`) as uint8, in strips if large."""
    levels = np.zeros(size[::-1], np.uint8)
    for region, probability in _iter_strips(logits, size, _MIN_NONZERO_PROBABILITY):
        cv2.convertScaleAbs(probability, levels[region], alpha=255)
    return levels


def compute_mask(logits: Image, size: Size, threshold: float) -> Image:
    """Return uint8 255 where `compute_probability` exceeds `threshold`, and 0 elsewhere."""
    mask = np.zeros(size[::-1], np.uint8)
    for region, probability in _iter_strips(logits, size, threshold):
        mask[region] = (probability > threshold) * np.uint8(255)
    return mask


def _iter_strips(
    logits: Image, size: Size, min_probability: float
) -> Iterator[tuple[tuple[slice, slice], Image]]:
    """Yield the (rows, columns) and the values of regions of `compute_probability`.

    The probability is below `min_probability` outside them, which in most frames is most pixels.
    """
    (width, height), source_height = size, len(logits)
    if width * height <= _MAX_UNDIVIDED_PIXELS:
        yield (slice(None), slice(None)), compute_probability(logits, size)
        return
    # Bilinear interpolation is separable, so each strip needs only the vertical step.
    widened = cv2.resize(-logits, (width, source_height))
    limit = math.log(1 / min_probability - 1) + _LOGIT_MARGIN
    strip_starts = range(0, width, _STRIP_WIDTH)
    is_above_minimum = np.logical_or.reduceat(widened < limit, strip_starts, axis=1)
    scale = height / source_height
    for left, row_flags in zip(strip_starts, is_above_minimum.T, strict=True):
        if not len(source_rows := row_flags.nonzero()[0]):
            continue
        # A source row contributes to the output as far as the centers of its neighbors.
        top = max(math.floor((source_rows[0] - 0.5) * scale), 0)
        rows = slice(top, math.ceil((source_rows[-1] + 1.5) * scale))
        columns = slice(left, min(left + _STRIP_WIDTH, width))
        strip = cv2.resize(widened[:, columns], (columns.stop - left, height))
        yield (rows, columns), _apply_sigmoid(strip[rows])


def _apply_sigmoid(negated_logits: Image) -> Image:
    """Compute 1 / (1 + exp(`negated_logits`)) in place. OpenCV's exp is faster than NumPy's."""
    cv2.exp(negated_logits, negated_logits)
    negated_logits += 1
    return np.reciprocal(negated_logits, out=negated_logits)
