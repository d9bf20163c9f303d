"""Simulated thermal images for RGB photographs with masks.

The simulation uses the mask, so it leaks the label: use it for training, never for evaluation.
"""

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.data.degradations import add_noise
from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.photometric import apply_palette_curve
from rasod_ros.training.augmentation.temperature_models import (
    simulate_color_temperatures,
    simulate_material_temperatures,
)

_COLOR_MODEL_PROBABILITY = 0.65


def simulate_thermal(rgb: Image, mask: Image, rng: Generator, *, force_contrast: bool) -> Image:
    """Return an 8-bit thermal image for the square 8-bit `rgb` and `mask`.

    Unless `force_contrast` is set, the object can have the temperature of its background.
    """
    if rng.random() < _COLOR_MODEL_PROBABILITY:
        simulate_temperatures = simulate_color_temperatures
        sensor_size = rng.choice([128, 192, 256, 384], p=[0.1, 0.25, 0.4, 0.25])
    else:
        simulate_temperatures = simulate_material_temperatures
        sensor_size = rng.choice([64, 96, 128, 160, 256], p=[0.1, 0.2, 0.25, 0.25, 0.2])
    size = (min(int(sensor_size), len(rgb)),) * 2
    alpha = cv2.resize(mask, size).astype(np.float32) / 255
    temperature = simulate_temperatures(
        cv2.resize(rgb, size), alpha, rng, force_contrast=force_contrast
    )
    return _resize_with_parallax(
        _quantize_image(_apply_optics(temperature, rng), rng), len(rgb), rng
    )


def _apply_optics(temperature: Image, rng: Generator) -> Image:
    """Apply lens blur, optional detail enhancement, and vignetting."""
    temperature = cv2.GaussianBlur(temperature, (0, 0), rng.uniform(0.3, 1.0))
    if rng.random() < 0.3:
        detail = cv2.subtract(temperature, cv2.blur(temperature, (7, 7)))
        temperature = temperature + detail * rng.uniform(0.3, 1.5)
    squared_radius = np.linspace(-1, 1, len(temperature), dtype=np.float32) ** 2
    return temperature + (squared_radius + squared_radius[:, None]) * rng.normal(0, 0.2)


def _quantize_image(temperature: Image, rng: Generator) -> Image:
    """Apply the camera's gain control, noise and palette, and return 8 bits."""
    clip_fraction = rng.uniform(0, 0.02)
    quantiles = (clip_fraction, 1 - clip_fraction / 2)
    low, high = map(float, np.quantile(temperature[::4, ::4], quantiles))
    levels = np.clip((temperature - low) / max(high - low, 1e-3), 0, 1) ** rng.uniform(0.7, 1.7)
    span = rng.uniform(170, 255) if rng.random() < 0.65 else rng.uniform(60, 170)
    black_level = (255 - span) * rng.random() ** 2
    sigma = rng.uniform(0.3, 1.5) ** 2 if rng.random() < 0.8 else span * rng.uniform(0.01, 0.03)
    image = add_noise(levels * span + black_level, sigma, rng)
    return apply_palette_curve(image, rng) if rng.random() < 0.4 else image


def _resize_with_parallax(image: Image, size: int, rng: Generator) -> Image:
    """Resize to size×size, with the residual error of a registered camera pair."""
    error_std = rng.choice([0, 0.006, 0.018], p=[0.35, 0.4, 0.25])
    scale = size / len(image) * (1 + rng.normal(0, error_std, 2))
    shift = (size - 1) / 2 - scale * (len(image) - 1) / 2 + rng.normal(0, error_std * size, 2)
    matrix = np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]]])
    return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
