"""Simulated camera faults, each with the severity that the reliability gates learn to report."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.data.degradations import DEGRADATIONS, add_noise
from rasod_ros.imaging.types import Camera, Image
from rasod_ros.imaging.warping import ThermalCoverage
from rasod_ros.training.augmentation import occlusion
from rasod_ros.training.augmentation.degraded_image import BACKGROUND_SEVERITY, DegradedImage
from rasod_ros.training.augmentation.photometric import add_sensor_noise, stretch_contrast
from rasod_ros.training.augmentation.random_fields import make_smooth_field, sample_log_uniform

MISSING = "missing"
# Faults that can hide an object completely, so that the other camera must show it.
OCCLUDING_FAULTS = {MISSING, "obstruction", "thin-smoke", "dense-smoke", "plume", "fog"}
_FAULT_WEIGHTS: dict[Camera, dict[str, float]] = {
    "rgb": {
        "low-light": 4.5,
        "noise": 2.5,
        "monochrome-noise": 0.7,
        "blur": 3,
        "obstruction": 1.3,
        "thin-smoke": 1.2,
        "dense-smoke": 2.8,
        "plume": 1.8,
        "fog": 1,
        "glare": 1,
        "overexposure": 1,
        "dead-lines": 0.7,
        "interference": 0.5,
        MISSING: 2.5,
    },
    "thermal": {
        "contrast": 4,
        "hot-block": 4.5,
        "defocus": 1.3,
        "obstruction": 1,
        "dead-lines": 1,
        "interference": 0.5,
        "static": 2,
        MISSING: 11,
    },
}


def sample_fault_name(camera: Camera, rng: Generator, *, allow_missing: bool) -> str:
    """Return a random fault of `camera`, which is `MISSING` only if `allow_missing`."""
    names = [name for name in _FAULT_WEIGHTS[camera] if allow_missing or name != MISSING]
    weights = np.array([_FAULT_WEIGHTS[camera][name] for name in names])
    return str(rng.choice(names, p=weights / weights.sum()))


def apply_fault(fault_name: str, image: Image, rng: Generator) -> DegradedImage:
    """Apply a fault from `sample_fault_name` to the square 8-bit `image`, at a random strength."""
    if fault_name in _FAULT_FUNCTIONS:
        return _FAULT_FUNCTIONS[fault_name](image, rng)
    if fault_name in ("noise", "blur") and rng.random() < 0.3:
        # Both occur in low light, where a camera raises its gain and its exposure time.
        image = cv2.convertScaleAbs(image, alpha=rng.uniform(0.03, 0.5))
    # Downsampling a frame to the input size attenuates its noise.
    degraded = DEGRADATIONS[fault_name].apply(image, rng, rng.uniform(0.25, 0.9))
    if fault_name == "hot-block":
        severity = np.where(degraded != image, 1, BACKGROUND_SEVERITY).astype(np.float32)
        return DegradedImage(degraded, severity)
    if fault_name == "low-light" and rng.random() < 0.3:
        degraded = cv2.convertScaleAbs(degraded, alpha=rng.uniform(0.1, 0.8))
    return DegradedImage(degraded, 1.0)


def narrow_field_of_view(thermal: DegradedImage, rng: Generator) -> DegradedImage:
    """Keep a random central region of `thermal`, and fill the rest as alignment does."""
    size = len(thermal.image)
    extent = np.minimum(size * rng.uniform(0.45, 0.95) * rng.uniform(0.85, 1.25, 2), size)
    left, top = ((size - extent) * rng.beta(3, 3, 2)).astype(int)
    region = thermal.image[top : top + int(extent[1]), left : left + int(extent[0])]
    if not np.any(thermal.severity) and rng.random() < 0.6:
        region = stretch_contrast(region, rng)
    margins = ((top, size - top - len(region)), (left, size - left - region.shape[1]))
    coverage = ThermalCoverage(np.pad(np.ones(region.shape, bool), margins))
    severity = np.where(coverage.mask > 0, thermal.severity, 1).astype(np.float32)
    return DegradedImage(coverage.fill_uncovered(np.pad(region, margins, mode="edge")), severity)


def add_fire(thermal: DegradedImage, mask: Image, rng: Generator) -> DegradedImage:
    """Add a fire or the sun: a saturated region outside `mask`, on up to 12% of the image.

    It is not an object, and it leaves the camera's health unknown.
    """
    size = len(mask)
    radius = sample_log_uniform(0.025, 0.2, rng)
    x, y = (
        (np.linspace(0, 1, size, dtype=np.float32) - rng.random()) * rng.uniform(0.75, 1.3)
        for _ in range(2)
    )
    distance = np.hypot(x, y[:, None]) / radius
    distance += make_smooth_field(size, 16, rng) * float(rng.choice([0, 0.1, 0.25]))
    opacity = np.clip((1 - distance) * sample_log_uniform(2, 40, rng), 0, 1) * (mask < 128)
    # Gain control reserves the top levels for the fire.
    scene = cv2.convertScaleAbs(thermal.image, alpha=rng.uniform(0.75, 1))
    image = cv2.blendLinear(np.full_like(scene, 255), scene, opacity, 1 - opacity)
    return DegradedImage(image, np.where(opacity > 0, np.nan, thermal.severity))


def _blank_image(image: Image, rng: Generator) -> DegradedImage:
    return DegradedImage(np.zeros_like(image), 1.0)


def _apply_defocus(image: Image, rng: Generator) -> DegradedImage:
    """Blur well beyond the resolution of a healthy 80×60 sensor."""
    sigma = len(image) * rng.uniform(0.012, 0.03)
    return DegradedImage(cv2.GaussianBlur(image, (0, 0), sigma), 1.0)


def _add_glare(image: Image, rng: Generator) -> DegradedImage:
    """Add light from the sun or a lamp, scattered in the lens."""
    size = len(image)
    rows, columns = (
        (np.linspace(0, 1, size, dtype=np.float32) - rng.uniform(0.1, 0.9)) / rng.uniform(0.2, 0.5)
        for _ in range(2)
    )
    distance = np.hypot(rows[:, None], columns)
    distance += make_smooth_field(size, 6, rng) * rng.uniform(0, 0.1)
    intensity = np.exp(-(np.abs(distance) ** rng.uniform(1.2, 2.5))) * rng.uniform(280, 600)
    glare = cv2.merge(
        [cv2.convertScaleAbs(intensity, alpha=gain) for gain in rng.uniform(0.85, 1, 3)]
    )
    return DegradedImage(cv2.add(image, glare), np.clip(intensity / 150, BACKGROUND_SEVERITY, 1))


def _apply_overexposure(image: Image, rng: Generator) -> DegradedImage:
    """Apply enough gain to saturate a large part of a well-lit image."""
    saturation_level = float(np.quantile(image[::4, ::4], rng.uniform(0.15, 0.6)))
    gain = np.clip(255 / (saturation_level + 1), 2.2, 8)
    return DegradedImage(cv2.convertScaleAbs(image, alpha=gain, beta=rng.uniform(0, 50)), 0.9)


def _add_dead_lines(image: Image, rng: Generator) -> DegradedImage:
    """Simulate rows or columns whose readout has failed."""
    degraded = image.copy()
    lines = degraded if rng.random() < 0.3 else degraded.swapaxes(0, 1)
    stuck_level = rng.choice([0, 255, -1])
    for start in rng.integers(len(lines), size=rng.integers(5, 30)):
        band = lines[start : start + rng.integers(1, 4)]
        level = rng.integers(256) if stuck_level < 0 else stuck_level
        band[:] = band + rng.uniform(0.4, 1) * (level - band.astype(np.float32))
    return DegradedImage(degraded, 0.85)


def _add_static(image: Image, rng: Generator) -> DegradedImage:
    """Add noise that dominates or replaces the scene."""
    gain = float(np.clip(rng.uniform(-0.7, 1.6), 0, 1))
    attenuated = cv2.convertScaleAbs(image, alpha=gain, beta=(1 - gain) * float(image.mean()))
    return DegradedImage(add_sensor_noise(attenuated, rng.uniform(22, 95), rng), 1.0)


def _add_interference(image: Image, rng: Generator) -> DegradedImage:
    """Add the sinusoidal pattern of electrical interference."""
    positions = np.linspace(0, rng.uniform(50, 300), len(image))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    phase = (positions[:, None] * np.cos(angle) + positions * np.sin(angle)).astype(np.float32)
    return _add_pattern(image, np.sin(phase) * rng.uniform(20, 60))


def _add_monochrome_noise(image: Image, rng: Generator) -> DegradedImage:
    """Add the noise of a monochrome camera, or of one that filters its chroma."""
    noise = add_noise(np.full(image.shape[:2], 128, np.uint8), rng.uniform(10, 35), rng)
    return _add_pattern(image, noise.astype(np.float32) - 128)


def _add_pattern(image: Image, pattern: Image) -> DegradedImage:
    total = image + (pattern[..., None] if image.ndim == 3 else pattern)
    return DegradedImage(total.clip(0, 255).astype(np.uint8), 0.9)


_FAULT_FUNCTIONS: dict[str, Callable[[Image, Generator], DegradedImage]] = {
    MISSING: _blank_image,
    "defocus": _apply_defocus,
    "obstruction": occlusion.add_obstruction,
    "thin-smoke": occlusion.add_thin_smoke,
    "dense-smoke": occlusion.add_dense_smoke,
    "plume": occlusion.add_smoke_plume,
    "fog": occlusion.add_fog,
    "glare": _add_glare,
    "overexposure": _apply_overexposure,
    "dead-lines": _add_dead_lines,
    "interference": _add_interference,
    "monochrome-noise": _add_monochrome_noise,
    "static": _add_static,
}
