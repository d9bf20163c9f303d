"""Smooth random fields, the basis of simulated temperatures and simulated faults."""

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.types import Image


def make_smooth_field(size: int, cell_count: int, rng: Generator) -> Image:
    """Return size×size float32 noise of about unit variance, with `cell_count` knots per axis."""
    knots = rng.standard_normal((cell_count, cell_count), dtype=np.float32)
    return cv2.resize(knots, (size, size), interpolation=cv2.INTER_CUBIC)


def make_fractal_field(size: int, octave_count: int, rng: Generator) -> Image:
    """Return the sum of `octave_count` smooth fields of doubling frequency, starting at 3 cells."""
    field = make_smooth_field(size, 3, rng)
    for octave in range(1, octave_count):
        field += make_smooth_field(size, 3 * 2**octave, rng) / 2**octave
    return field


def make_region_mask(size: int, rng: Generator) -> Image:
    """Return size×size float32 in [0, 1]: a soft-edged region over 25% to 80% of the image."""
    field = make_smooth_field(size, int(rng.integers(2, 5)), rng)
    threshold = float(np.quantile(field[::8, ::8], rng.uniform(0.2, 0.75)))
    return np.clip((field - threshold) * rng.uniform(1.5, 8) + 0.5, 0, 1)


def sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
