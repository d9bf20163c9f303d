"""Random temperature maps for a photograph, in arbitrary units.

Both models take a square 8-bit `rgb` and the object's `alpha` in [0, 1], and return float32 of the
same size. With `force_contrast`, the object differs in temperature from its background.
"""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.random_fields import (
    make_region_mask,
    make_smooth_field,
    sample_log_uniform,
)

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


def simulate_color_temperatures(
    rgb: Image, alpha: Image, rng: Generator, *, force_contrast: bool
) -> Image:
    """Map each color of `rgb` to a random temperature, which keeps edges as real thermal does."""
    size = len(rgb)
    if kernel_size := int(rng.choice([0, 3, 5], p=[0.25, 0.35, 0.4])):
        rgb = cv2.medianBlur(rgb, kernel_size)
    background = _map_color_to_temperature(rgb, rng)
    foreground = background if rng.random() < 0.4 else _map_color_to_temperature(rgb, rng)
    if rng.random() < 0.25:
        background = cv2.GaussianBlur(background, (0, 0), size * rng.uniform(0.004, 0.015))
    background = background * rng.uniform(0.25, 1)
    sign_probabilities = [0.66, 0.28, 0.06] if force_contrast else [0.45, 0.22, 0.33]
    offset = sample_log_uniform(0.8 if force_contrast else 0.3, 4, rng)
    offset *= float(rng.choice([1, -1, 0], p=sign_probabilities))
    variation = 1 + make_smooth_field(size, int(rng.integers(3, 8)), rng) * rng.uniform(0, 0.5)
    foreground = foreground * rng.uniform(0.3, 1) + variation * offset
    drift = make_smooth_field(size, int(rng.integers(2, 7)), rng) * rng.uniform(0, 0.7)
    return background + alpha * (foreground - background) + drift


def _map_color_to_temperature(rgb: Image, rng: Generator) -> Image:
    """Return a random smooth function of each pixel's color, with zero mean and unit variance."""
    weights = rng.normal(0.33, rng.uniform(0.1, 0.9), (2, 3))
    weights /= np.abs(weights).sum(1, keepdims=True)
    offsets = -255 * np.minimum(weights, 0).sum(1, keepdims=True)
    temperature = np.zeros(rgb.shape[:2], np.float32)
    for projection in cv2.split(cv2.transform(rgb, np.hstack([weights, offsets]))):
        curve = np.sin(_LEVELS * rng.uniform(1, 8) + rng.uniform(0, 2 * np.pi))
        temperature += cv2.LUT(projection, curve * np.float32(rng.uniform(0.2, 1)))
    mean, std = cv2.meanStdDev(temperature)
    return (temperature - float(mean[0, 0])) / (float(std[0, 0]) + 0.02)


def simulate_material_temperatures(
    rgb: Image, alpha: Image, rng: Generator, *, force_contrast: bool
) -> Image:
    """Assign one temperature per color region of `rgb`, and add warm and cold distractors."""
    materials = _segment_materials(rgb, rng)
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    texture = (gray - gray.mean()) / (gray.std() + 8)
    background = _make_surface_temperatures(materials, texture, rng)
    if rng.random() < 0.2:
        # In sunlight, darker surfaces are warmer, so the visible texture appears in thermal.
        background += cv2.GaussianBlur(texture, (0, 0), 0.6) * rng.normal(-0.4, 1.2)
    _add_distractors(background, materials, rng)
    foreground = _make_surface_temperatures(materials, texture, rng)
    return _add_object(background, foreground, alpha, rng, force_contrast=force_contrast)


def _segment_materials(rgb: Image, rng: Generator) -> Image:
    """Label each pixel with the nearest of a few random seeds, by color and position."""
    size = len(rgb)
    smoothed = cv2.medianBlur(rgb, 3)
    positions = np.linspace(0, rng.uniform(30, 200), size, dtype=np.float32)
    min_distance = np.full((size, size), np.inf, np.float32)
    labels = np.zeros((size, size), np.uint8)
    for label, (row, column) in enumerate(rng.integers(size, size=(rng.integers(3, 9), 2))):
        seed_color: Any = (*smoothed[row, column].tolist(), 0)
        color_distance = cv2.cvtColor(cv2.absdiff(smoothed, seed_color), cv2.COLOR_RGB2GRAY)
        distance = abs(positions - positions[row])[:, None] + abs(positions - positions[column])
        distance += 3.0 * color_distance.astype(np.float32)
        labels[distance < min_distance] = label
        np.minimum(min_distance, distance, out=min_distance)
    return cv2.medianBlur(labels, 5)


def _make_surface_temperatures(materials: Image, texture: Image, rng: Generator) -> Image:
    """Sum a temperature per material, a fraction of the visible texture, and a slow drift."""
    regions = cv2.LUT(materials, rng.standard_normal(256, dtype=np.float32))
    regions = cv2.GaussianBlur(regions, (0, 0), rng.uniform(0.4, 1.6))
    return (
        regions * rng.uniform(0.05, 0.7)
        + texture * rng.normal(0, 0.3)
        + make_smooth_field(len(materials), int(rng.integers(2, 6)), rng) * rng.uniform(0.05, 0.5)
    )


def _add_distractors(temperature: Image, materials: Image, rng: Generator) -> None:
    """Add, in place, warm and cold regions that are not objects: walls, sky, poles and lamps."""
    size = len(temperature)
    if rng.random() < 0.3:
        region = materials == materials[rng.integers(size), rng.integers(size)]
        temperature += cv2.blur(region.astype(np.float32), (3, 3)) * rng.uniform(-2.5, 3)
    if rng.random() < 0.3:
        temperature += _make_skyline(size, rng) * rng.uniform(0.8, 4)
    if rng.random() < 0.15:
        sign = rng.choice([1, -1], p=[0.8, 0.2])
        temperature += _make_poles(size, rng) * rng.uniform(1, 5) * sign
    for _ in range(rng.choice([0, 1, 2, 4], p=[0.55, 0.2, 0.15, 0.1])):
        spot = np.zeros_like(temperature)
        center = rng.integers(size, size=2).tolist()
        axes = (size * rng.uniform(0.1, 0.4, 2) ** 2 + 1).astype(int).tolist()
        cv2.ellipse(spot, center, axes, rng.uniform(0, 180), 0, 360, (1.0,), -1)
        temperature += cv2.GaussianBlur(spot, (0, 0), rng.uniform(0.6, 3)) * rng.uniform(-1, 4)


def _make_skyline(size: int, rng: Generator) -> Image:
    """Return sunlit buildings between a cold sky and the ground, from about -1 to 1."""
    horizon_row = int(size * rng.uniform(0.15, 0.6))
    temperature = np.zeros((size, size), np.float32)
    temperature[:horizon_row] = -rng.uniform(0.2, 1)
    edges = np.sort(rng.integers(size, size=rng.integers(2, 9)))
    for left, right in pairwise([0, *edges, size]):
        wall = temperature[int(horizon_row * rng.uniform(0, 1)) : horizon_row, left:right]
        wall[:] = rng.uniform(-0.1, 1)
        if rng.random() < 0.5:
            wall[:: rng.integers(2, 7), :: rng.integers(1, 6)] += rng.normal(0, 0.4)
    return temperature


def _make_poles(size: int, rng: Generator) -> Image:
    """Return trunks or masts. Unlike dead columns, they are tilted and end at the ground."""
    temperature = np.zeros((size, size), np.float32)
    ground_y, tilt_std = rng.uniform(0.35, 0.95), rng.uniform(0.005, 0.04)
    for x in rng.random(rng.integers(3, 25)):
        bottom = (x, ground_y + rng.normal(0, 0.03))
        top = (x + rng.normal(0, tilt_std), rng.uniform(-0.6, ground_y - 0.2))
        start, end = (np.array([bottom, top]) * size).astype(int).tolist()
        thickness = int(rng.integers(1, size // 60 + 2))
        cv2.line(temperature, start, end, (rng.uniform(0.4, 1),), thickness)
    return cv2.GaussianBlur(temperature, (0, 0), 0.5)


def _add_object(
    background: Image, foreground: Image, alpha: Image, rng: Generator, *, force_contrast: bool
) -> Image:
    size = len(alpha)
    probabilities = [0.66, 0.2, 0.14, 0.0] if force_contrast else [0.44, 0.15, 0.16, 0.25]
    object_type = rng.choice(["hot", "cold", "partly-hot", "ambient"], p=probabilities)
    if object_type == "ambient":
        return background + alpha * max(rng.uniform(-0.6, 0.7), 0) * (foreground - background)
    contrast = sample_log_uniform(1.2 if force_contrast else 0.6, 7, rng)
    offset = 1 + make_smooth_field(size, int(rng.integers(3, 9)), rng) * rng.uniform(0, 0.3)
    if object_type == "cold":
        offset *= -0.8
    elif object_type == "partly-hot":
        min_fraction = rng.uniform(0.2 if force_contrast else 0, 0.5)
        offset *= min_fraction + (1 - min_fraction) * make_region_mask(size, rng) ** 2
    # Emissivity falls at grazing angles, and nearby surfaces are heated by or reflect the object.
    blurred_alpha = cv2.blur(alpha, (size // 12 | 1,) * 2)
    offset *= contrast * (1 - rng.uniform(0, 0.6) * (1 - blurred_alpha))
    halo = np.roll(blurred_alpha, int(rng.integers(size // 8)), axis=0) * rng.uniform(0, 0.25)
    foreground = foreground * rng.uniform(0.3, 1 + contrast / 4) + offset + float(background.mean())
    background = background + halo * offset
    return background + alpha * (foreground - background)
