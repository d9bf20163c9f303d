"""A weighted mixture of datasets. Each sample is a function of the seed and its index."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from torch.utils.data import Dataset

from rasod_ros.data.dataset import DatasetLayout, FramePaths
from rasod_ros.errors import SourceError
from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.offline.extraction.drafts import read_draft_records
from rasod_ros.training.augmentation.copy_paste import LabeledPair
from rasod_ros.training.frame_files import configure_frames
from rasod_ros.training.recipe import DatasetSettings, Recipe
from rasod_ros.training.samples import (
    SampleAugmenter,
    TrainingSample,
    make_labeled_pair,
    read_frame_images,
)

_HOLDOUT_SEGMENT_COUNT = 4


@dataclass(frozen=True)
class DatasetSplit:
    """The training and validation frames of one dataset."""

    settings: DatasetSettings
    training_frames: list[FramePaths]
    validation_frames: list[FramePaths]
    unreliable_cameras: dict[str, tuple[Camera, ...]] = field(default_factory=dict)
    """By stem, the cameras that raised an alarm during extraction, and so may not be healthy."""

    @classmethod
    def from_settings(cls, settings: DatasetSettings) -> "DatasetSplit":
        """Hold out a few contiguous segments, because adjacent video frames are near-duplicates.

        Raises:
            SourceError: `settings.path` is not a dataset.
            SettingsError: `settings.params_file` is invalid.
        """
        frames = DatasetLayout.from_root(Path(settings.path).expanduser()).list_frames()
        frames = configure_frames(frames, settings.params_file)
        holdout_count = max(round(settings.holdout * len(frames)), settings.holdout > 0)
        holdout_count = min(holdout_count, len(frames) - 1)
        segment_count = min(_HOLDOUT_SEGMENT_COUNT, max(holdout_count, 1))
        segments = np.array_split(np.arange(len(frames)), segment_count)
        counts = map(len, np.array_split(np.arange(holdout_count), segment_count))
        holdout_indices = {
            int(index)
            for segment, count in zip(segments, counts, strict=True)
            for index in segment[len(segment) - count :]
        }
        return cls(
            settings,
            [frame for index, frame in enumerate(frames) if index not in holdout_indices],
            [frames[index] for index in sorted(holdout_indices)],
            {
                stem: record.unreliable_cameras
                for stem, record in read_draft_records(Path(settings.path).expanduser()).items()
                if record.unreliable_cameras
            },
        )


class WeightedDatasetMixture:
    """The datasets of `recipe`. Raises `SourceError` if there is neither a mask nor a teacher."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.splits = [DatasetSplit.from_settings(settings) for settings in recipe.data]
        frames = [frame for split in self.splits for frame in split.training_frames]
        if not recipe.teacher and not any(frame.mask for frame in frames):
            raise SourceError(
                "no dataset in `data` has masks; add a GT/ directory beside RGB/ and T/, "
                "or add --set teacher=MODEL"
            )
        self.epoch_size = recipe.epoch_size or len(frames)
        self._labeled_pairs = [
            paths for paths in frames if paths.rgb and paths.thermal and paths.mask
        ]

    def sample_epoch(self, epoch: int, length: int) -> list[tuple[DatasetSettings, FramePaths]]:
        """Return `length` frames. Each dataset yields all of its frames before it repeats one."""
        weights = np.cumsum([0, *(settings.weight for settings in self.recipe.data)])
        counts = np.diff(np.rint(weights / weights[-1] * length).astype(int))
        frames = []
        for split_index, (split, count) in enumerate(zip(self.splits, counts, strict=True)):
            frame_count, start = len(split.training_frames), epoch * count
            permutations = [
                self.make_rng(0, split_index, pass_index).permutation(frame_count)
                for pass_index in range(start // frame_count, (start + count) // frame_count + 1)
            ]
            indices = np.concatenate(permutations)[start % frame_count :][:count]
            frames += [(split.settings, split.training_frames[index]) for index in indices]
        return [frames[index] for index in self.make_rng(1, epoch).permutation(length)]

    def read_random_pair(self, rng: np.random.Generator) -> LabeledPair | None:
        """Read a frame with both cameras and a mask, selected by `rng`; None if there is none."""
        if not self._labeled_pairs:
            return None
        paths = self._labeled_pairs[rng.integers(len(self._labeled_pairs))]
        return make_labeled_pair(
            *(image for image in read_frame_images(paths) if image is not None)
        )

    def make_rng(self, *stream_key: int) -> np.random.Generator:
        """Return the generator determined by the recipe's seed and `stream_key`."""
        return np.random.default_rng([self.recipe.seed, *stream_key])


class EpochDataset(Dataset[TrainingSample]):
    """The `length` augmented samples of epoch number `epoch` of `mixture`."""

    def __init__(self, mixture: WeightedDatasetMixture, epoch: int, length: int) -> None:
        self._mixture = mixture
        self._epoch = epoch
        self._frames = mixture.sample_epoch(epoch, length)

    def __getitem__(self, index: int) -> TrainingSample:
        recipe, rng = self._mixture.recipe, self._mixture.make_rng(2, self._epoch, index)
        input_size = recipe.get_input_size(self._epoch, index // recipe.batch)
        augmenter = SampleAugmenter(
            replace(recipe.preprocessing, size=input_size),
            recipe.augmentation,
            rng,
            partial(self._mixture.read_random_pair, rng),
        )
        settings, paths = self._frames[index]
        sample = augmenter.make_sample(read_frame_images(paths), is_background=settings.background)
        split = self._mixture.splits[recipe.data.index(settings)]
        # Real smoke or dirt must not be learned as healthy, so its severity is unknown.
        for camera in split.unreliable_cameras.get(paths.stem, ()):
            sample.severity[CAMERAS.index(camera)] = np.nan
        return sample
