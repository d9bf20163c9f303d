"""The steps before training: extraction of bags, and the check of the datasets' alignment."""

import hashlib
import math
import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rasod_ros.data.factory import list_bags
from rasod_ros.data.source import NO_TOPIC, SourceSelection
from rasod_ros.errors import FrameError, SettingsError, SourceError
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.offline.batch import SourceBatch
from rasod_ros.offline.extraction.workflow import ExtractionConfig, run_extraction
from rasod_ros.parameters import load_parameters
from rasod_ros.registration.check import AlignmentCheck, AlignmentState
from rasod_ros.registration.samples import FrameSample
from rasod_ros.training.dataset import DatasetSplit
from rasod_ros.training.initialization import resolve_model_name
from rasod_ros.training.recipe import DatasetSettings, Recipe
from rasod_ros.training.samples import read_frame_images

# Runs of consecutive frames are checked separately, because a dataset may join several recordings.
_MAX_WINDOW_COUNT, _WINDOW_LENGTH = 4, 16


def extract_bags(recipe: Recipe, output_directory: Path) -> Recipe:
    """Return `recipe` with each bag in `data` replaced by a dataset in `output_directory/data`.

    A dataset that is up to date is reused. The errors are those of `run_extraction`.
    """
    datasets = (
        _extract_bag(dataset, recipe, output_directory)
        if list_bags(Path(dataset.path).expanduser())
        else dataset
        for dataset in recipe.data
    )
    return replace(recipe, data=tuple(datasets))


def check_dataset_alignment(dataset: DatasetSettings) -> None:
    """Raise `SourceError` if a sample of the pairs of `dataset` is measurably misaligned."""
    split = DatasetSplit.from_settings(dataset)
    frames = [paths for paths in split.training_frames if paths.rgb and paths.thermal]
    window_count = min(math.ceil(len(frames) / _WINDOW_LENGTH), _MAX_WINDOW_COUNT)
    for index in range(window_count):
        run = frames[
            index * len(frames) // window_count : (index + 1) * len(frames) // window_count
        ]
        samples, pairs = [], []
        for paths in run[:: math.ceil(len(run) / _WINDOW_LENGTH)]:
            rgb, thermal, _ = read_frame_images(paths)
            assert rgb is not None and thermal is not None
            # An image that is too small to align cannot be checked.
            with suppress(FrameError):
                samples.append(FrameSample.from_images(rgb, thermal, CameraModels()))
                pairs.append((rgb, thermal))
        if not samples:
            continue
        check = AlignmentCheck(None, auto_align=False, is_continuous=False)
        assessment = check.assess_window(samples, pairs)
        if assessment.state is AlignmentState.MISALIGNED and assessment.error_pixels:
            raise SourceError(
                f"thermal is {assessment.error_pixels:.0f} px off RGB in {dataset.path}, frames "
                f"{run[0].stem} to {run[-1].stem}; run `rasod align`, and pass a --params-file "
                "that sets `alignment`"
            )


def _extract_bag(
    dataset: DatasetSettings, recipe: Recipe, output_directory: Path
) -> DatasetSettings:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise SettingsError(f"{dataset.path} is a bag; under torchrun, run `rasod extract` first")
    path = Path(dataset.path).expanduser().resolve()
    directory = output_directory / "data" / hashlib.sha256(bytes(path)).hexdigest()[:8]
    parameters = load_parameters(
        Path(dataset.params_file).expanduser() if dataset.params_file else None,
        model=resolve_model_name(recipe.start_from),
        backend="auto",
        precision="auto",
    )
    sources = SourceBatch(
        paths=[path],
        rgb_path=None,
        thermal_path=None,
        mask_path=None,
        selection=SourceSelection(mask_topic=NO_TOPIC),
        parameters=parameters,
    )
    config = ExtractionConfig(
        sources=sources,
        parameters=parameters,
        output_directory=directory,
        teacher=recipe.teacher and resolve_model_name(recipe.teacher),
        overwrite=True,
        skip_finished=True,
    )
    run_extraction(config)
    return replace(dataset, path=str(directory), params_file="")
