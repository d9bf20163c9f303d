"""Changes of color, tone and sharpness that a healthy camera can produce."""

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.data.degradations import add_noise
from rasod_ros.imaging.types import Image

_MAX_GAIN = 5
_LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114])
_LEVELS = np.arange(256, dtype=np.uint8)[None]
# The tone curve that each false-color palette leaves after conversion to luminance.
_PALETTE_CURVES = [
    cv2.cvtColor(cv2.applyColorMap(_LEVELS, palette), cv2.COLOR_BGR2GRAY)
    for palette in (cv2.COLORMAP_INFERNO, cv2.COLORMAP_PLASMA, cv2.COLORMAP_HOT, cv2.COLORMAP_TURBO)
]


def jitter_color(rgb: Image, rng: Generator) -> Image:
    """Return `rgb` with a random saturation, white balance and exposure; 10% are monochrome."""
    if rng.random() < 0.15:
        rgb = _flatten_illumination(rgb, rng)
    saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.5, 1.4)
    matrix = saturation * np.eye(3) + (1 - saturation) * _LUMINANCE_WEIGHTS
    white_balance = rng.uniform(0.92, 1.08, (3, 1)) if saturation else 1.0
    return jitter_tone(cv2.transform(rgb, matrix * white_balance), rng)


def _flatten_illumination(rgb: Image, rng: Generator) -> Image:
    """Reduce low-frequency contrast and keep the detail, which haze would also remove.

    Photographs have more contrast than robot video. Without this, every low-contrast training
    image is hazy, and the gates learn to report low contrast as a fault.
    """
    illumination = cv2.blur(rgb, (len(rgb) // 4 | 1,) * 2)
    gain, strength = rng.uniform(0.65, 1), rng.uniform(0.1, 0.6)
    offset = float(rgb[::4, ::4].mean()) * (1 - gain + gain * strength)
    return cv2.addWeighted(rgb, gain, illumination, -gain * strength, offset)


def jitter_tone(image: Image, rng: Generator) -> Image:
    """Return the 8-bit `image` with a random gamma, gain and offset."""
    curve = np.linspace(0, 1, 256) ** rng.uniform(0.75, 1.25) * rng.uniform(215, 290)
    return cv2.LUT(image, np.clip(curve + rng.uniform(-5, 15), 0, 255).astype(np.uint8))


def jitter_thermal(thermal: Image, rng: Generator) -> Image:
    """Return real `thermal` as another healthy camera model would render the same scene."""
    if rng.random() < 0.3:
        thermal = stretch_contrast(thermal, rng)
    variant = rng.random()
    if variant < 0.3:
        thermal = reduce_resolution(thermal, rng)
    elif variant < 0.5:
        thermal = enhance_detail(thermal, rng)
    if rng.random() < 0.12:
        thermal = apply_palette_curve(thermal, rng)
    return jitter_tone(thermal, rng)


def apply_palette_curve(thermal: Image, rng: Generator) -> Image:
    """Return the luminance of `thermal` after rendering it in a random false-color palette."""
    return cv2.LUT(thermal, _PALETTE_CURVES[rng.choice(4, p=[0.5, 0.15, 0.15, 0.2])])


def add_sensor_noise(thermal: Image, sigma: float, rng: Generator) -> Image:
    """Add noise of `sigma` 8-bit levels at a random sensor resolution, then resize back."""
    sensor_size = min(int(rng.choice([80, 120, 160, 320])), len(thermal))
    downsampled = cv2.resize(thermal, (sensor_size, sensor_size), interpolation=cv2.INTER_AREA)
    return cv2.resize(add_noise(downsampled, sigma, rng), thermal.shape[::-1])


def reduce_resolution(thermal: Image, rng: Generator) -> Image:
    """Simulate a healthy low-resolution `thermal`, so that resolution identifies no fault."""
    return add_sensor_noise(thermal, rng.uniform(0, 0.15) * float(thermal.std()), rng)


def enhance_detail(thermal: Image, rng: Generator) -> Image:
    """Apply local histogram equalization and unsharp masking, as many thermal cameras do."""
    if rng.random() < 0.5:
        thermal = cv2.createCLAHE(rng.uniform(1, 2.5), (4, 4)).apply(thermal)
    strength = rng.uniform(0.3, 1.3)
    return cv2.addWeighted(thermal, 1 + strength, cv2.blur(thermal, (5, 5)), -strength, 0)


def stretch_contrast(thermal: Image, rng: Generator) -> Image:
    """Spread `thermal` over most of the 8-bit range, as automatic gain control does."""
    low, high = map(float, np.percentile(thermal[::4, ::4], (0.5, 99.5)))
    gain = float(np.clip(rng.uniform(150, 255) / (high - low + 1), 1, _MAX_GAIN))
    black_level = max(255 - gain * (high - low), 0) * rng.random()
    return cv2.addWeighted(thermal, gain, thermal, 0, black_level - gain * low)
