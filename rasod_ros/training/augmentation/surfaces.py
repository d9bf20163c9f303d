"""Generated walls and floors, with or without an object. Saliency datasets lack such scenes."""

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.data.degradations import add_noise
from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.photometric import stretch_contrast
from rasod_ros.training.augmentation.random_fields import make_smooth_field


def make_empty_pair(size: int, rng: Generator) -> tuple[Image, Image]:
    """Return size×size RGB and thermal: both blank, one shared surface, or different surfaces."""
    variant = rng.random()
    if variant < 0.3:
        return _make_blank_image((size, size, 3), rng), _make_blank_image((size, size), rng)
    texture = _make_texture(size, rng)
    temperature = texture if variant < 0.6 else _make_texture(size, rng)
    blurred = cv2.GaussianBlur(temperature, (0, 0), rng.uniform(0.7, 2))
    thermal = add_noise(blurred, rng.uniform(0, 2), rng)
    rgb = _colorize_texture(texture, rng)
    return rgb, stretch_contrast(thermal, rng) if rng.random() < 0.6 else thermal


def replace_background(rgb: Image, mask: Image, rng: Generator) -> Image:
    """Replace the pixels of the square `rgb` outside `mask` with a generated wall and floor."""
    size = len(rgb)
    wall, floor = (
        _colorize_texture(_normalize_texture(_make_texture(size, rng), rng), rng) for _ in range(2)
    )
    floor_row = int(size * rng.uniform(0.4, 1.4))
    wall[floor_row:] = floor[floor_row:]
    alpha = mask.astype(np.float32) / 255
    return cv2.blendLinear(rgb, wall, alpha, 1 - alpha)


def _normalize_texture(texture: Image, rng: Generator) -> Image:
    """Set a normal exposure, and a contrast too low to resemble sensor noise."""
    gain = min(rng.uniform(6, 24) / (float(texture.std()) + 1), 1)
    return (texture - texture.mean()) * gain + rng.uniform(80, 200)


def _colorize_texture(texture: Image, rng: Generator) -> Image:
    tinted = texture[..., None] * rng.uniform(0.8, 1.1, 3).astype(np.float32)
    return add_noise(tinted, rng.uniform(0, 2), rng)


def _make_blank_image(shape: tuple[int, ...], rng: Generator) -> Image:
    level = rng.choice([0, rng.uniform(0, 12), rng.uniform(0, 255), 255], p=[0.5, 0.15, 0.2, 0.15])
    return add_noise(np.full(shape, level, np.float32), rng.choice([0, rng.uniform(0, 4)]), rng)


def _make_texture(size: int, rng: Generator) -> Image:
    """Return a blank wall, plaster or gravel, optionally with bricks, tiles or planks."""
    cell_count = int(rng.integers(size // 10, size * 2 // 3))
    texture = make_smooth_field(size, cell_count, rng) * float(rng.choice([0, 4, 20, 45]))
    texture += make_smooth_field(size, 2, rng) * rng.uniform(0, 20) + rng.uniform(0, 260)
    if rng.random() < 0.55:
        texture = texture * rng.uniform(0.1, 0.5) + rng.uniform(30, 100) + _make_bricks(size, rng)
    return texture


def _make_bricks(size: int, rng: Generator) -> Image:
    """Return staggered blocks of random brightness and their joints, under a random homography."""
    homography = np.eye(3) + rng.normal(0, rng.choice([0.01, 0.15]), (3, 3))
    x = np.linspace(0, 1, size, dtype=np.float32)
    u, v, depth = (a * x + b * x[:, None] + c for a, b, c in homography.tolist())
    rows = v / np.maximum(depth, 0.3) * rng.uniform(5, 30)
    columns = u / np.maximum(depth, 0.3) * rng.uniform(1, 14) + np.floor(rows) * rng.random()
    is_joint = (rows % 1 < rng.uniform(0.08, 0.3)) | (columns % 1 < rng.uniform(0, 0.1))
    levels = rng.normal(0, rng.uniform(0, 14), (32, 32))
    faces = levels[np.floor(rows).astype(int) & 31, np.floor(columns).astype(int) & 31]
    bricks = cv2.blur(np.where(is_joint, rng.normal(0, 70), faces).astype(np.float32), (2, 2))
    return bricks if rng.random() < 0.6 else bricks.T
