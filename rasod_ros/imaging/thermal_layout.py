"""Separation of a thermal frame's image from its telemetry rows and its temperature plane."""

from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import Image, Size, get_image_size

# Frame size -> the number of telemetry rows, which a camera setting puts at the top or the bottom.
_TELEMETRY_ROW_COUNTS: dict[Size, int] = {
    (640, 514): 2,  # Boson
    (640, 513): 1,
    (320, 258): 2,
    (320, 257): 1,
    (160, 122): 2,  # Lepton
    (80, 63): 3,
}
# Telemetry differs from the adjacent image row this many times more than image rows differ.
_MIN_DISCONTINUITY_RATIO = 3.0
_DOUBLE_HEIGHT_SIZES = {(160, 240), (256, 384), (384, 576), (640, 1024)}
_DOUBLE_HEIGHT_KELVIN_PER_COUNT = 1 / 64
# The high byte of a temperature from -49 °C to 175 °C.
_TEMPERATURE_HIGH_BYTES = range(56, 112)
_NEUTRAL_CHROMA = 128


class ThermalPlanes(NamedTuple):
    """The cropped parts of one thermal frame, which may share its memory."""

    pixels: Image
    """The image, at the camera's bit depth."""
    radiometric: Image | None
    """The raw value of each pixel; None if the camera sends only 8 bits or false color."""
    kelvin_per_count: float
    """The scale of `radiometric` if the frame layout defines it, and otherwise 0."""
    crop_rows: tuple[int, int]
    """The number of rows removed at the top and at the bottom."""


class ThermalCropper:
    """Crops the frames of one stream: by their layout, and by at least `min_crop_rows`."""

    def __init__(self, min_crop_rows: tuple[int, int] = (0, 0)) -> None:
        self._min_crop_rows = min_crop_rows
        # A uniform scene can conceal the layout, so the last detection is retained.
        self._detected_rows: dict[Size, tuple[int, int]] = {}

    def __call__(self, image: Image) -> ThermalPlanes:
        """Split the stream's next `image`. Raise `FrameError` if the crop removes every row."""
        size = get_image_size(image)
        if detected_rows := _detect_non_image_rows(image):
            self._detected_rows = {size: detected_rows}
        top, bottom = map(max, self._min_crop_rows, self._detected_rows.get(size, (0, 0)))
        if top + bottom >= len(image):
            raise FrameError(
                f"thermal_crop_top {self._min_crop_rows[0]} and thermal_crop_bottom "
                f"{self._min_crop_rows[1]} remove all {len(image)} rows"
            )
        pixels = image[top : len(image) - bottom]
        if has_temperature_plane(image):
            temperatures = image[len(image) // 2 + top :][: len(pixels)]
            # The conversion keeps the low byte, which is the luma of YUYV.
            luma = pixels.astype(np.uint8)
            return ThermalPlanes(luma, temperatures, _DOUBLE_HEIGHT_KELVIN_PER_COUNT, (top, bottom))
        is_raw = pixels.ndim == 2 and pixels.dtype != np.uint8
        return ThermalPlanes(pixels, pixels if is_raw else None, 0.0, (top, bottom))


def has_temperature_plane(image: Image) -> bool:
    """Return whether `image` is an InfiRay YUYV frame as uint16: luma above, temperatures below."""
    if image.dtype != np.uint16 or image.shape[::-1] not in _DOUBLE_HEIGHT_SIZES:
        return False
    upper_half, lower_half = np.split(image[::4, ::7] >> 8, 2)
    is_gray = np.abs(upper_half.astype(np.int16) - _NEUTRAL_CHROMA).mean() < 2
    # In the upper half, a palette's U and V differ; both bytes of a temperature pair are similar.
    is_palette = np.abs(np.diff(upper_half.astype(np.int16))).mean() > 16
    is_temperature = int(np.median(lower_half)) in _TEMPERATURE_HIGH_BYTES
    is_smooth = np.median(np.abs(np.diff(lower_half.astype(np.int16)))) <= 2
    return bool((is_gray or is_palette) and is_temperature and is_smooth)


def _detect_non_image_rows(image: Image) -> tuple[int, int] | None:
    """Return the rows to remove at the top and at the bottom, if `image` has a known layout."""
    size = get_image_size(image)
    if size in _DOUBLE_HEIGHT_SIZES:
        is_double_height = has_temperature_plane(image) or _has_converted_temperatures(image)
        return (0, len(image) // 2) if is_double_height else None
    if not (row_count := _TELEMETRY_ROW_COUNTS.get(size)):
        return None
    top_ratio, bottom_ratio = (
        _measure_discontinuity(rows[row_count - 1 : row_count + 4]) for rows in (image, image[::-1])
    )
    if max(top_ratio, bottom_ratio) < _MIN_DISCONTINUITY_RATIO:
        return None
    return (row_count, 0) if top_ratio > bottom_ratio else (0, row_count)


def _measure_discontinuity(rows: Image) -> float:
    """Return the difference between the first two `rows`, relative to that between the others."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.nan_to_num(rows.astype(np.float32), posinf=0, neginf=0).astype(np.float64)
    differences = np.abs(np.diff(values.reshape(len(rows), -1), axis=0)).mean(axis=1)
    return float(differences[0] / (differences[1:].mean() + 1e-6))


def _has_converted_temperatures(image: Image) -> bool:
    """Return whether the lower half of `image` is temperatures that a driver treated as YUYV."""
    if image.dtype != np.uint8:
        return False
    upper_half, lower_half = np.split(image, 2)
    if image.ndim == 3:
        # As chroma, the high bytes are green.
        upper_excess, lower_excess = (
            green - max(red, blue)
            for red, green, blue, _ in map(cv2.mean, (upper_half, lower_half))
        )
        return upper_excess < 8 and lower_excess > 40
    # As luma, the low bytes wrap around every 4 K.
    upper_fraction, lower_fraction = (
        np.mean(cv2.absdiff(half[:, 1:], half[:, :-1]) > 200) for half in (upper_half, lower_half)
    )
    return bool(lower_fraction > 0.002 + 10 * upper_fraction)
