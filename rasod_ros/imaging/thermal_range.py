"""The tone curve that maps raw thermal values to 8 bits."""

from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import Array, Image, get_image_size

_SAMPLE_COUNT = 20_000
# The minimum span of the scene's range, so that noise in a uniform scene is not amplified: in
# noise standard deviations, in integer counts, and in floating-point units.
_MIN_SPAN_SIGMAS = 64.0
_MIN_SPAN_COUNTS = 32.0
_MIN_SPAN_FLOAT = 1e-3
# The fraction of pixels at each end of the range that is clipped as dead or hot.
_CLIPPED_FRACTION = 0.001
# The core of the distribution excludes this fraction at each end, which bounds an outlier's area.
_CORE_TAIL_FRACTION = 0.15
# An outlier, such as a fire, is this many core spans outside the core. Its region extends over
# the connected pixels that are outside the core by the second distance.
_OUTLIER_DISTANCE = 12.0
_OUTLIER_REGION_DISTANCE = 0.5
# The output levels reserved for hot outliers, so that they keep their outline within their glow.
_SHOULDER_LEVELS = 96.0
# A minimum or maximum that this fraction of the pixels share is saturation or a fill value.
_MIN_PLATEAU_FRACTION = 0.01
_NO_DATA_VALUES = (0, -9999, -32768, 65535)
_MAX_MAGNITUDE = 1e30
# The weight of each new frame in the exponential moving average of the curve.
_SMOOTHING_FACTOR = 0.08
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class ToneCurve(NamedTuple):
    """A piecewise linear map from raw values to 0..255: the scene, then a shoulder for outliers."""

    low: float
    """The value that maps to 0."""
    high: float
    """The value that maps to `255 - shoulder_levels`."""
    shoulder_span: float
    """The distance from `high` to the value that maps to 255; positive."""
    shoulder_levels: float

    def map_image(self, image: Image) -> Image:
        """Return the raw H×W `image` as uint8. NaN becomes 0."""
        scene_span = self.high - self.low
        scene_gain = (255 - self.shoulder_levels) / scene_span
        if image.dtype == np.uint16 and self.shoulder_levels < 0.5:
            # The conversion saturates, so the usual raw frame needs one pass and no float image.
            return cv2.addWeighted(
                image, scene_gain, image, 0, -self.low * scene_gain, dtype=cv2.CV_8U
            )
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.subtract(image, self.low, dtype=np.float32)
        # fmax maps NaN to 0.
        np.fmin(np.fmax(offsets, 0, out=offsets), scene_span + self.shoulder_span, out=offsets)
        if self.shoulder_levels < 0.5:
            return cv2.convertScaleAbs(offsets, alpha=scene_gain)
        shoulder_gain = self.shoulder_levels / self.shoulder_span
        scene_offsets = np.minimum(offsets, scene_span)
        return cv2.addWeighted(
            scene_offsets, scene_gain - shoulder_gain, offsets, shoulder_gain, 0, dtype=cv2.CV_8U
        )

    def smooth_toward(self, target: "ToneCurve", step_count: int = 1) -> "ToneCurve":
        """Move `step_count` steps toward `target`, or return it after a change of scene or unit."""
        overlap = min(self.high, target.high) - max(self.low, target.low)
        if overlap <= 0.5 * min(self.high - self.low, target.high - target.low):
            return target
        weight = 1 - (1 - _SMOOTHING_FACTOR) ** step_count
        return ToneCurve(
            *(old + weight * (new - old) for old, new in zip(self, target, strict=True))
        )


def find_valid_pixels(image: Image) -> Array:
    """Return a boolean mask of the raw `image` that is False at NaN and at no-data values."""
    values = image.astype(np.float64 if image.itemsize > 4 else np.float32, copy=False)
    return (np.abs(values) < _MAX_MAGNITUDE) & ~np.isin(values, _NO_DATA_VALUES)


def estimate_tone_curve(image: Image, ignore_mask: Image | None = None) -> ToneCurve:
    """Fit a curve to the scene in the raw H×W `image`, without invalid pixels and outliers.

    Args:
        image: Counts or temperatures.
        ignore_mask: Nonzero where pixels are excluded. It is resized to cover `image`.

    Raises:
        FrameError: `image` has no finite value.
    """
    stride = max(int((image.size / _SAMPLE_COUNT) ** 0.5), 1)
    with np.errstate(over="ignore"):
        samples = np.ascontiguousarray(image[::stride, ::stride], dtype=np.float32)
    valid_mask = _select_samples(samples, ignore_mask)
    valid_samples = samples[valid_mask]
    samples = np.where(valid_mask, samples, _compute_quantiles(valid_samples, 0.5)[0])
    samples = samples.astype(np.float32, copy=False)
    # The median removes single dead pixels and dead columns; the quantiles remove clusters.
    filtered = cv2.medianBlur(samples, 3)
    # In a uniform scene, the median absolute residual estimates the noise.
    noise_sigma = 1.48 * _compute_quantiles(np.abs(samples - filtered)[valid_mask], 0.5)[0]
    core_low, core_high = _compute_quantiles(filtered[valid_mask], _CORE_TAIL_FRACTION)
    min_span = max(
        _MIN_SPAN_FLOAT if image.dtype.kind == "f" else _MIN_SPAN_COUNTS, 1e-5 * abs(core_high)
    )
    core_span = max(core_high - core_low, min_span, 8 * noise_sigma)
    hot_mask = _find_outlier_regions((filtered - core_high) / core_span)
    cold_mask = _find_outlier_regions((core_low - filtered) / core_span)
    scene_mask = _exclude_pixels(valid_mask, _dilate_mask(hot_mask | cold_mask))
    low, high = _compute_quantiles(filtered[scene_mask], _CLIPPED_FRACTION)
    if high - low < 8 * noise_sigma:
        min_span = max(min_span, _MIN_SPAN_SIGMAS * noise_sigma)
    margin = max(min_span - (high - low), 0.0) / 2
    low, high = low - margin, high + margin
    if not hot_mask.any():
        return ToneCurve(low, high, high - low, 0.0)
    return ToneCurve(low, high, max(float(filtered.max()) - high, high - low), _SHOULDER_LEVELS)


def _select_samples(samples: Image, ignore_mask: Image | None) -> Array:
    """Return a mask, never empty, of the `samples` that measure the scene."""
    finite_mask = np.abs(samples) < _MAX_MAGNITUDE
    if not finite_mask.any():
        raise FrameError("the thermal image has no finite value")
    valid_mask = _exclude_pixels(finite_mask, ~find_valid_pixels(samples))
    low, high = _compute_quantiles(samples[valid_mask], _MIN_PLATEAU_FRACTION)
    zero_mask = samples == 0
    # In a scene that extends to 0, such as frost in °C, sparse zeros are measurements.
    if low < 0.25 * high and high > 0 and zero_mask.mean() < _MIN_PLATEAU_FRACTION:
        valid_mask |= zero_mask
    if ignore_mask is not None:
        resized_mask = cv2.resize(
            (ignore_mask != 0).view(np.uint8),
            get_image_size(samples),
            interpolation=cv2.INTER_NEAREST,
        )
        valid_mask = _exclude_pixels(valid_mask, resized_mask > 0)
    values = samples[valid_mask]
    low, high = values.min(), values.max()
    inner_values = values[(values > low) & (values < high)]
    # In an image of two or three values, the extremes are the scene.
    if inner_values.size and inner_values.min() < inner_values.max():
        for extreme in (low, high):
            if np.count_nonzero(values == extreme) >= _MIN_PLATEAU_FRACTION * values.size:
                valid_mask &= samples != extreme
    # Interpolation mixes a fill value into its neighbors.
    return _exclude_pixels(valid_mask, _dilate_mask(~valid_mask))


def _find_outlier_regions(distances: Image) -> Array:
    """Return a mask of the connected regions whose `distances`, in core spans, mark an outlier."""
    outlier_mask = distances > _OUTLIER_DISTANCE
    if not outlier_mask.any():
        return outlier_mask
    _, labels = cv2.connectedComponents((distances > _OUTLIER_REGION_DISTANCE).view(np.uint8))
    return np.isin(labels, np.unique(labels[outlier_mask]))


def _compute_quantiles(values: Array, fraction: float) -> tuple[float, float]:
    """Return the values that have `fraction` of `values` below and above them."""
    sorted_values, index = np.sort(values), int(fraction * (values.size - 1))
    return float(sorted_values[index]), float(sorted_values[-1 - index])


def _dilate_mask(mask: Array) -> Array:
    return cv2.dilate(mask.view(np.uint8), _NEIGHBORHOOD) > 0


def _exclude_pixels(mask: Array, excluded_mask: Array) -> Array:
    """Return `mask` without `excluded_mask`, or unchanged if no pixel would remain."""
    remaining_mask = mask & ~excluded_mask
    return remaining_mask if remaining_mask.any() else mask
