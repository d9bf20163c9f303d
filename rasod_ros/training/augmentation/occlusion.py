"""Simulated smoke, fog and lens obstructions. Each function takes a square 8-bit image."""

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.degraded_image import BACKGROUND_SEVERITY, DegradedImage
from rasod_ros.training.augmentation.random_fields import (
    make_fractal_field,
    make_region_mask,
    make_smooth_field,
)


def add_obstruction(image: Image, rng: Generator) -> DegradedImage:
    """Cover part or all of `image` with a bright or dark obstruction."""
    size = len(image)
    is_partial = rng.random() < 0.8
    region = make_region_mask(size, rng) if is_partial else np.ones((size, size), np.float32)
    level = rng.choice([rng.uniform(0, 40), rng.uniform(90, 220), 270], p=[0.2, 0.55, 0.25])
    shading = make_smooth_field(size, int(rng.integers(3, 8)), rng) * rng.uniform(0, 18)
    variation = make_smooth_field(size, int(rng.integers(4, 14)), rng) * rng.uniform(0, 0.12)
    opacity = region * np.clip(variation + rng.uniform(0.6, 1.05), 0.4, 1)
    severity = np.maximum(region, BACKGROUND_SEVERITY * min(2 * float(region.mean()), 1))
    return DegradedImage(_blend_layer(image, shading + float(level), 9, opacity, rng), severity)


def add_thin_smoke(image: Image, rng: Generator) -> DegradedImage:
    """Add smoke to `image`, through which the scene remains visible."""
    size = len(image)
    depth = make_fractal_field(size, 4, rng) * rng.uniform(0.3, 0.8) + rng.uniform(0.7, 1.5)
    return _add_scattering_medium(image, depth, rng.uniform(0, 12), rng)


def add_dense_smoke(image: Image, rng: Generator) -> DegradedImage:
    """Add smoke that hides part or all of `image`, so that only thermal shows the scene there."""
    size = len(image)
    log_depth = rng.uniform(-0.2, 1.6) + make_smooth_field(size, 2, rng) * rng.uniform(0, 1.5)
    log_depth += make_fractal_field(size, 4, rng) * rng.uniform(0.2, 0.8)
    depth = np.exp(np.minimum(log_depth, 3)) - rng.uniform(0, 0.5)
    return _add_scattering_medium(image, depth, rng.uniform(2, 22), rng)


def add_smoke_plume(image: Image, rng: Generator) -> DegradedImage:
    """Add to `image` an opaque, textured cloud whose distinct outline resembles an object."""
    size = len(image)
    field = make_smooth_field(size, int(rng.integers(2, 5)), rng)
    field += make_fractal_field(size, 5, rng) * rng.uniform(0.3, 0.7)
    threshold = float(np.quantile(field[::8, ::8], rng.uniform(0.2, 0.8)))
    depth = np.maximum(field - threshold, 0) * rng.uniform(3, 14) + rng.uniform(0, 0.4)
    return _add_scattering_medium(image, depth, rng.uniform(8, 28), rng)


def add_fog(image: Image, rng: Generator) -> DegradedImage:
    """Add uniform fog, whose optical depth increases toward the top of the image."""
    size = len(image)
    profile = np.linspace(rng.uniform(1, 2.5), rng.uniform(0.5, 1), size, dtype=np.float32)
    depth = profile[:, None] * rng.uniform(0.9, 2.2) + make_smooth_field(size, 3, rng) * 0.15
    return _add_scattering_medium(image, depth, rng.uniform(0, 3), rng)


def _add_scattering_medium(
    image: Image, optical_depth: Image, shading_std: float, rng: Generator
) -> DegradedImage:
    opacity = (1 - np.exp(-np.maximum(optical_depth, 0))).astype(np.float32)
    brightness = rng.uniform(40, 225) + make_fractal_field(len(image), 4, rng) * shading_std
    # Signal flares and firelight give smoke a saturated color.
    tint_std = 55 if rng.random() < 0.25 else 10
    # A medium that is thin everywhere is indistinguishable from diffuse light.
    detectability = float(np.interp(opacity.mean(), (0.15, 0.35), (0, 1)))
    severity = np.clip(opacity * 1.7, BACKGROUND_SEVERITY, 1) * detectability
    return DegradedImage(_blend_layer(image, brightness, tint_std, opacity, rng), severity)


def _blend_layer(
    image: Image, brightness: Image, tint_std: float, opacity: Image, rng: Generator
) -> Image:
    offsets = rng.normal(0, tint_std, 3).tolist() if image.ndim == 3 else [0]
    layer = cv2.merge([np.clip(brightness + offset, 0, 255).astype(np.uint8) for offset in offsets])
    return cv2.blendLinear(layer, image, opacity, 1 - opacity)
