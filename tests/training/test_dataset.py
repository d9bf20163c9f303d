from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

pytest.importorskip("torch")

from rasod_ros.errors import SourceError
from rasod_ros.training.dataset import EpochDataset, WeightedDatasetMixture
from rasod_ros.training.recipe import AugmentationSettings, DatasetSettings, load_recipe


@pytest.fixture
def recipe(datasets_directory):
    weights = {"pairs": 0.5, "rgb-only": 0.4, "unlabeled": 0.1}
    data = tuple(
        DatasetSettings(str(datasets_directory / name), weight, 0.2)
        for name, weight in weights.items()
    )
    return replace(load_recipe("lite"), data=data, sizes=(64,), teacher="")


def load_samples(recipe, count, *, epoch=0, **changes):
    dataset = EpochDataset(WeightedDatasetMixture(replace(recipe, **changes)), epoch, count)
    return [dataset[index] for index in range(count)]


def make_augmentation(**probabilities):
    return AugmentationSettings(flip=0, rotate=0, crop=0, **probabilities)


def test_datasets_are_sampled_by_weight_without_validation_frames(recipe):
    mixture = WeightedDatasetMixture(recipe)
    rgb_paths = [paths.rgb for _, paths in mixture.sample_epoch(3, 200)]
    counts = Counter(path.parents[1].name for path in rgb_paths)
    assert counts == {"pairs": 100, "rgb-only": 80, "unlabeled": 20}
    validation_paths = {paths.rgb for split in mixture.splits for paths in split.validation_frames}
    assert len(validation_paths) == 6
    assert validation_paths.isdisjoint(rgb_paths)


def test_samples_are_determined_by_the_seed_and_the_epoch(recipe):
    def load_images(seed, epoch):
        return [sample.rgb for sample in load_samples(recipe, 8, epoch=epoch, seed=seed)]

    assert np.array_equal(load_images(0, 0), load_images(0, 0))
    assert not np.array_equal(load_images(0, 0), load_images(1, 0))
    assert not np.array_equal(load_images(0, 0), load_images(0, 1))


def test_input_sizes_change_by_epoch_and_cycle_by_step(recipe):
    recipe = replace(recipe, sizes=(64, (96, 128)), epochs=2, batch=2)
    sizes = [
        [len(sample.rgb) for sample in load_samples(recipe, 6, epoch=epoch)] for epoch in range(2)
    ]
    assert sizes == [[64] * 6, [96, 96, 128, 128, 96, 96]]


def test_every_augmentation_produces_a_valid_sample(recipe):
    augmentation = replace(
        recipe.augmentation, empty=0.2, plain=0.3, narrow=0.5, rgb_fault=0.7, thermal_fault=0.9
    )
    for sample in load_samples(recipe, 300, augmentation=augmentation):
        assert (sample.rgb.shape, sample.thermal.shape) == ((64, 64, 3), (64, 64, 1))
        assert sample.rgb.dtype == sample.thermal.dtype == np.uint8
        assert np.nanmin(sample.severity) >= 0 and np.nanmax(sample.severity) <= 1 + 1e-6
        if not sample.thermal.any():
            assert sample.severity[1].min() == 1


def test_geometric_augmentation_keeps_thermal_and_the_mask_aligned(recipe):
    augmentation = AugmentationSettings(rotate=1.0, crop=0.2, orientation=0.5, aspect=0.5)
    samples = load_samples(recipe, 30, data=recipe.data[:1], augmentation=augmentation)
    contrasts = [
        sample.thermal[sample.mask[0] > 200].mean() - sample.thermal.mean()
        for sample in samples
        if (sample.mask > 200).sum() > 20
    ]
    assert len(contrasts) > 10 and min(contrasts) > 30


def test_misalignment_changes_only_thermal_and_is_not_a_camera_fault(recipe):
    originals, misaligned = (
        load_samples(recipe, 8, data=recipe.data[:1], augmentation=make_augmentation(misalign=x))
        for x in (0, 1)
    )
    for original, sample in zip(originals, misaligned, strict=True):
        assert np.array_equal(original.rgb, sample.rgb)
        assert np.array_equal(original.mask, sample.mask)
        assert not np.array_equal(original.thermal, sample.thermal)
        assert not sample.severity.any()


def test_a_plain_background_preserves_the_object_and_is_not_a_camera_fault(recipe):
    (original,), (sample,) = (
        load_samples(recipe, 1, data=recipe.data[1:2], augmentation=make_augmentation(plain=x))
        for x in (0, 1)
    )
    is_changed = (original.rgb != sample.rgb).any(2)
    assert not is_changed[sample.mask[0] == 255].any() and (sample.mask == 255).any()
    assert is_changed[sample.mask[0] == 0].mean() > 0.9
    assert not sample.severity.any()


def test_data_without_masks_requires_a_teacher(recipe):
    with pytest.raises(SourceError, match="no dataset in `data` has masks"):
        WeightedDatasetMixture(replace(recipe, data=recipe.data[2:]))
    samples = load_samples(recipe, 4, data=recipe.data[2:], teacher="lite")
    assert not any(sample.has_mask for sample in samples)
