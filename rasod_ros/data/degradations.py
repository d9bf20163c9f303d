"""The five image degradations of the paper's section 4.3, for evaluation and training.

Each takes an 8-bit `image`, draws its severity from `rng` and returns a new image. Lengths are in
pixels at an image width of 640. `noise_scale` multiplies the standard deviation of any added
noise, for an image that is degraded after downscaling.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.types import Camera, Image

_REFERENCE_WIDTH = 640


def add_noise(image: Image, sigma: float, rng: Generator) -> Image:
    """Add Gaussian noise of `sigma` 8-bit levels to `image` of any dtype, and round to uint8."""
    noisy = rng.standard_normal(image.shape, dtype=np.float32)
    noisy *= sigma
    noisy += image
    return np.rint(noisy, out=noisy).clip(0, 255, out=noisy).astype(np.uint8)


def apply_low_light(image: Image, rng: Generator, noise_scale: float = 1.0) -> Image:
    """Darken `image` with gamma 1.5-2.5 and gain 0.1-0.4, then add noise of sigma 1-4."""
    gamma, gain = rng.uniform(1.5, 2.5), rng.uniform(0.1, 0.4)
    lookup_table = (255 * gain * np.linspace(0, 1, 256) ** gamma).astype(np.float32)
    return add_noise(cv2.LUT(image, lookup_table), noise_scale * rng.uniform(1, 4), rng)


def apply_noise(image: Image, rng: Generator, noise_scale: float = 1.0) -> Image:
    """Add Gaussian noise of sigma 20-50 levels to `image`."""
    return add_noise(image, noise_scale * rng.uniform(20, 50), rng)


def apply_blur(image: Image, rng: Generator, noise_scale: float = 1.0) -> Image:
    """Blur `image` by a Gaussian of sigma 3-7 or by motion of length 15-41, equally likely."""
    scale = image.shape[1] / _REFERENCE_WIDTH
    if rng.random() < 0.5:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(3, 7) * scale)
    length, angle = rng.uniform(15, 41) * scale, rng.uniform(0, np.pi)
    radius = int(np.ceil(length / 2))
    offsets = np.linspace(-0.5, 0.5, 8 * radius) * max(length - 1, 0)
    rows = np.rint(radius + offsets * np.sin(angle)).astype(int)
    columns = np.rint(radius + offsets * np.cos(angle)).astype(int)
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    np.add.at(kernel, (rows, columns), 1 / len(offsets))
    return cv2.filter2D(image, -1, kernel)


def add_hot_blocks(image: Image, rng: Generator, noise_scale: float = 1.0) -> Image:
    """Fill 2-5 rectangles, each 3-8% of the area of `image`, with a level of 220-255."""
    degraded = image.copy()
    height, width = image.shape[:2]
    for _ in range(rng.integers(2, 6)):
        area_fraction, aspect_ratio = rng.uniform(0.03, 0.08), 2 ** rng.uniform(-1, 1)
        block_height = round(height * (area_fraction / aspect_ratio) ** 0.5)
        block_width = round(width * (area_fraction * aspect_ratio) ** 0.5)
        top, left = rng.integers(height - block_height + 1), rng.integers(width - block_width + 1)
        degraded[top : top + block_height, left : left + block_width] = rng.integers(220, 256)
    return degraded


def reduce_contrast(image: Image, rng: Generator, noise_scale: float = 1.0) -> Image:
    """Scale `image` about its mean by 0.05-0.2, then add noise of sigma 1-2."""
    mean = float(image.mean())
    low_contrast = mean + rng.uniform(0.05, 0.2) * (image.astype(np.float32) - mean)
    return add_noise(low_contrast, noise_scale * rng.uniform(1, 2), rng)


@dataclass(frozen=True)
class Degradation:
    """The affected camera, and the function `apply(image, rng, noise_scale)`."""

    camera: Camera
    apply: Callable[[Image, Generator, float], Image]


# Each key seeds the random generator, so renaming one changes the published scores.
DEGRADATIONS = {
    "low-light": Degradation("rgb", apply_low_light),
    "noise": Degradation("rgb", apply_noise),
    "blur": Degradation("rgb", apply_blur),
    "contrast": Degradation("thermal", reduce_contrast),
    "hot-block": Degradation("thermal", add_hot_blocks),
}
