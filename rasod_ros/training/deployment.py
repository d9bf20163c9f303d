"""The steps after training: the int8 model for the robot, and its score beside the initial one."""

import logging
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import cv2

from rasod_ros.data.dataset import FramePaths
from rasod_ros.evaluation.measures import compute_s_measure
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.offline.extraction.drafts import find_corrected_masks, read_draft_records
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.export import export_onnx
from rasod_ros.runtime.int8_calibration import calibrate_int8
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.training.dataset import DatasetSplit, WeightedDatasetMixture
from rasod_ros.training.initialization import resolve_model_name
from rasod_ros.training.samples import read_frame_images
from rasod_ros.utils.tables import Table, format_number

logger = logging.getLogger(__name__)

_MAX_CALIBRATION_FRAME_COUNT = 64


def export_trained_model(checkpoint_path: Path, mixture: WeightedDatasetMixture) -> Path:
    """Write `model.onnx` beside `checkpoint_path`, calibrated for int8, and return its path.

    Raises `BackendError` if the int8 model does not reproduce the checkpoint.
    """
    model = load_model(checkpoint_path)
    preprocessing = model.info.preprocessing
    frames = [paths for split in mixture.splits for paths in split.training_frames]
    inputs = (
        NetworkInput(*read_frame_images(paths).map_images(preprocessing.resize_image)[:2])
        for paths in frames[:: math.ceil(len(frames) / _MAX_CALIBRATION_FRAME_COUNT)]
    )
    output_path = checkpoint_path.with_name("model.onnx")
    export_onnx(calibrate_int8(model, preprocessing.size, inputs), None, output_path, int8=True)
    if warning := model.info.describe_missing_calibration():
        logger.warning("%s: %s; train on at least 20 frames", output_path, warning)
    return output_path


def print_score_comparison(model_path: Path, mixture: WeightedDatasetMixture) -> None:
    """Print the held-out S-measure of the recipe's `start_from` and of `model_path`."""
    initial_model = resolve_model_name(mixture.recipe.start_from)
    detectors = [
        Detector(initial_model),
        Detector(model_path),
        Detector(model_path, backend="openvino", precision="int8"),
    ]
    rows = []
    for split in mixture.splits:
        if frames := [paths for paths in split.validation_frames if paths.mask]:
            scores = [_compute_mean_score(detector, frames) for detector in detectors]
            cells = [split.settings.path, _describe_masks(split, frames), str(len(frames))]
            rows.append([*cells, *map(format_number, scores)])
            if scores[1] < scores[0]:
                logger.warning("the new model is worse than %s on %s", initial_model, cells[0])
    if rows:
        header = ("Set", "Masks", "Frames", "Starting model", "New model", "In int8")
        print(Table("S-measure on held-out frames", header, rows, 2).format_text())
    else:
        logger.warning("no mask is held out, so the new model was not scored")


def _compute_mean_score(detector: Detector, frames: Sequence[FramePaths]) -> float:
    scores = []
    for rgb, thermal, mask in map(read_frame_images, frames):
        assert mask is not None
        saliency = cv2.resize(detector(rgb, thermal).saliency, mask.shape[::-1])
        scores.append(compute_s_measure(saliency, mask > 0))
    return statistics.fmean(scores)


def _describe_masks(split: DatasetSplit, frames: Sequence[FramePaths]) -> str:
    directory = Path(split.settings.path).expanduser()
    draft_stems = set(read_draft_records(directory))
    if draft_stems:
        draft_stems -= {path.stem for path in find_corrected_masks(directory)}
    draft_count = sum(paths.stem in draft_stems for paths in frames)
    return f"{draft_count} model-labelled" if draft_count else "as supplied"
