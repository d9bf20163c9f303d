import cv2
import numpy as np
import pytest

from rasod_ros.data.degradations import add_noise
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.training.augmentation.copy_paste import (
    LabeledPair,
    crop_upright_objects,
    paste_objects,
)
from rasod_ros.training.augmentation.degraded_image import DegradedImage
from rasod_ros.training.augmentation.faults import add_fire, apply_fault, narrow_field_of_view
from rasod_ros.training.augmentation.photometric import reduce_resolution, stretch_contrast
from rasod_ros.training.augmentation.temperature_models import simulate_color_temperatures
from rasod_ros.training.image_quality import estimate_contrast_loss

SEEDS = range(10)


@pytest.fixture
def wall_image(source_frame):
    """Return a thermal image of bricks and paving, without an object."""
    assert not source_frame.mask[120:360, 300:620].any()
    return Preprocessing().resize_image(source_frame.thermal[120:360, 300:620])


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_contrast_loss_is_zero_for_a_wall_one_for_a_blank_and_unknown_for_noise(wall_image):
    rng, blank = np.random.default_rng(0), np.full_like(wall_image, 120)
    assert estimate_contrast_loss(stretch_contrast(wall_image, rng)) == 0
    assert estimate_contrast_loss(blank) == 1
    assert np.isnan(estimate_contrast_loss(add_noise(blank, 40, rng)))


@pytest.mark.parametrize("seed", SEEDS)
def test_low_resolution_preserves_the_scene_and_static_does_not(wall_image, seed):
    rng = np.random.default_rng(seed)
    assert compute_correlation(wall_image, reduce_resolution(wall_image, rng)) > 0.95
    assert compute_correlation(wall_image, apply_fault("static", wall_image, rng).image) < 0.8


def test_a_narrow_view_is_contrast_stretched_only_if_healthy(wall_image):
    def compute_max_range(severity):
        thermal = DegradedImage(wall_image, severity)
        rngs = map(np.random.default_rng, SEEDS)
        return max(np.ptp(narrow_field_of_view(thermal, rng).image) for rng in rngs)

    assert compute_max_range(1.0) <= np.ptp(wall_image) < compute_max_range(0.0) / 1.5


@pytest.mark.parametrize("fault_name", ["dense-smoke", "plume"])
def test_smoke_has_full_severity_where_it_is_opaque(fault_name):
    opaque_fractions = []
    for seed in SEEDS:
        black, white = (
            apply_fault(fault_name, np.full((64, 64, 3), level, "u1"), np.random.default_rng(seed))
            for level in (0, 255)
        )
        is_opaque = cv2.absdiff(black.image, white.image).max(2) < 13
        opaque_fractions.append(is_opaque.mean())
        assert is_opaque.mean() < 0.35 or (black.severity[is_opaque] == 1).all()
    assert max(opaque_fractions) > 0.5


def test_the_color_model_preserves_background_edges():
    rgb = np.full((64, 64, 3), 40, np.uint8)
    rgb[:, 20:] = (200, 120, 60)
    alpha = np.zeros((64, 64), np.float32)
    temperatures = [
        simulate_color_temperatures(rgb, alpha, np.random.default_rng(seed), force_contrast=False)
        for seed in SEEDS
    ]
    assert np.abs(np.diff(temperatures, axis=2)).mean((0, 1)).argmax() == 19


def test_pasted_objects_appear_in_both_cameras_and_the_mask(source_frame):
    mask = source_frame.mask * np.uint8(255)
    objects = crop_upright_objects(LabeledPair(source_frame.rgb, source_frame.thermal, mask))
    target = LabeledPair(
        np.full((240, 320, 3), 255, "u1"), np.full((240, 320), 50, "u1"), np.zeros((240, 320), "u1")
    )
    for seed in SEEDS:
        rgb, thermal, mask = paste_objects(target, objects, 0.3, np.random.default_rng(seed))
        assert thermal[mask > 127].mean() > 55 and rgb[mask > 127].mean() < 230
        assert (rgb[mask == 0] == 255).all()
    assert not target.mask.any()


def test_a_fire_saturates_only_the_background():
    thermal, mask = np.full((64, 64), 100, np.uint8), np.zeros((64, 64), np.uint8)
    mask[:, :32] = 255
    rngs = map(np.random.default_rng, SEEDS)
    images = np.stack([add_fire(DegradedImage(thermal), mask, rng).image for rng in rngs])
    assert images[..., :32].max() <= 100 and images[..., 32:].max() == 255
