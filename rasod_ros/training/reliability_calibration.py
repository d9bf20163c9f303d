"""Fitting the reliability and uncertainty outputs to measured frames."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from rasod_ros.data.dataset import FramePaths
from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.network.metadata import GateLevels, ModelInfo, ReliabilityCalibration
from rasod_ros.network.rasod import RaSod
from rasod_ros.offline.recalibration import MIN_CALIBRATION_FRAME_COUNT, fit_gate_levels
from rasod_ros.training.dataset import DatasetSplit
from rasod_ros.training.samples import TrainingSample
from rasod_ros.training.validation import iter_validation_batches, predict_batch

_MAX_FRAMES_PER_DATASET = 40
_PIXEL_STRIDE = 29


def select_calibration_frames(splits: Sequence[DatasetSplit]) -> list[FramePaths]:
    """Return the held-out frames of `splits`, plus training frames if there are fewer than 20.

    Frames with an unreliable camera are used only if there are not enough others.
    """
    frames = _select_frames([_remove_unreliable_frames(split) for split in splits])
    return frames if len(frames) >= MIN_CALIBRATION_FRAME_COUNT else _select_frames(splits)


def _remove_unreliable_frames(split: DatasetSplit) -> DatasetSplit:
    training_frames, validation_frames = (
        [paths for paths in frames if paths.stem not in split.unreliable_cameras]
        for frames in (split.training_frames, split.validation_frames)
    )
    return DatasetSplit(split.settings, training_frames, validation_frames)


def _select_frames(splits: Sequence[DatasetSplit]) -> list[FramePaths]:
    frames = [
        paths
        for split in splits
        for paths in _subsample_frames(split.validation_frames, _MAX_FRAMES_PER_DATASET)
    ]
    training_frames = [paths for split in splits for paths in split.training_frames]
    return frames + _subsample_frames(training_frames, MIN_CALIBRATION_FRAME_COUNT - len(frames))


def calibrate_model(
    network: RaSod, info: ModelInfo, frames: Sequence[FramePaths], input_sizes: Iterable[int]
) -> ModelInfo:
    """Return `info` with calibrations measured at its own input size and at `input_sizes`.

    An input size is left uncalibrated if there are fewer than 20 `frames`, or if a camera's gate
    does not rise when that camera is degraded.
    """
    calibrations = {}
    if (
        network.architecture.exchange == "uncertainty"
        and len(frames) >= MIN_CALIBRATION_FRAME_COUNT
    ):
        for input_size in sorted({info.preprocessing.size, *input_sizes}):
            preprocessing = replace(info.preprocessing, size=input_size)
            batches = list(iter_validation_batches(frames, preprocessing, network.mean.device))
            rgb, thermal = (_measure_gate_levels(network, batches, camera) for camera in CAMERAS)
            if rgb is not None and thermal is not None:
                scale, bias = _fit_platt_scaling(network, batches)
                calibrations[input_size] = ReliabilityCalibration(rgb, thermal, scale, bias)
    calibration = calibrations.pop(info.preprocessing.size, None)
    return replace(info, calibration=calibration, other_calibrations=calibrations)


def _subsample_frames(frames: Sequence[FramePaths], max_count: int) -> list[FramePaths]:
    count = max(min(max_count, len(frames)), 0)
    return [frames[index * len(frames) // count] for index in range(count)]


@torch.no_grad()
def _measure_gate_levels(
    network: RaSod, batches: list[TrainingSample], camera: Camera
) -> GateLevels | None:
    camera_index = CAMERAS.index(camera)
    degradations = [
        degradation for degradation in DEGRADATIONS.values() if degradation.camera == camera
    ]
    rng = np.random.default_rng(0)

    def compute_mean_gates(batch: TrainingSample) -> list[float]:
        gate_logits = predict_batch(network, batch).gates[-1][camera_index]
        return gate_logits.float().sigmoid().mean((1, 2, 3)).tolist()

    healthy_gates: list[float] = []
    degraded_gates: list[float] = []
    for batch in batches:
        is_healthy = batch.severity[:, camera_index].amax((1, 2)) == 0
        if not is_healthy.any():
            continue
        healthy_batch = TrainingSample(*(tensor[is_healthy] for tensor in batch))
        images = getattr(healthy_batch, camera)
        degraded_images = np.stack(
            [
                degradations[rng.integers(len(degradations))].apply(image, rng, 0.5)
                for image in images.cpu().numpy()
            ]
        )
        replacement = {camera: torch.from_numpy(degraded_images).to(images.device)}
        healthy_gates += compute_mean_gates(healthy_batch)
        degraded_gates += compute_mean_gates(healthy_batch._replace(**replacement))
    if not healthy_gates:
        return None
    return fit_gate_levels(healthy_gates, degraded_gates)


def _fit_platt_scaling(network: RaSod, batches: list[TrainingSample]) -> tuple[float, float]:
    """Return the scale and bias of the error head's logits; (1, 0) if no frame has a mask."""
    error_logits, error_labels = [], []
    for batch in batches:
        if network.error_head is None or not batch.has_mask.any():
            continue
        with torch.no_grad():
            prediction = predict_batch(network, batch)
        assert prediction.error is not None
        size = batch.mask.shape[-1]
        is_error = (network.upsample_logits(prediction.logits, size) > 0) != (batch.mask > 127)
        logits = network.upsample_logits(prediction.error, size)
        error_labels.append(is_error[batch.has_mask].flatten()[::_PIXEL_STRIDE])
        error_logits.append(logits[batch.has_mask].flatten()[::_PIXEL_STRIDE])
    if not error_logits:
        return 1.0, 0.0
    inputs, targets = (torch.cat(parts).float().cpu() for parts in (error_logits, error_labels))
    coefficients = torch.tensor([1.0, 0.0], requires_grad=True)
    optimizer = torch.optim.LBFGS([coefficients], max_iter=30, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        scaled_logits = coefficients[0] * inputs + coefficients[1]
        loss = functional.binary_cross_entropy_with_logits(scaled_logits, targets)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    scale, bias = coefficients.tolist()
    return scale, bias
