"""Evaluation on the frames that training holds out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from rasod_ros.data.dataset import FramePaths
from rasod_ros.evaluation.measures import compute_s_measure
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.rasod import Prediction, RaSod
from rasod_ros.training.dataset import WeightedDatasetMixture
from rasod_ros.training.samples import TrainingSample, make_validation_sample, read_frame_images

_BATCH_SIZE = 8
_PREVIEW_COUNT = 3


@dataclass(frozen=True)
class ValidationResult:
    """The scores of one validation pass.

    Attributes:
        s_measures: By dataset path, for each dataset that has held-out masks.
        score: Their mean, weighted by the datasets' sampling weights.
        previews: N×3×S×4S uint8: RGB, thermal, mask and saliency side by side.
    """

    s_measures: dict[str, float]
    score: float
    previews: Tensor


def predict_batch(network: torch.nn.Module, batch: TrainingSample) -> Prediction:
    """Run `network` on the channels-last uint8 images of `batch`."""
    return network(batch.rgb.permute(0, 3, 1, 2).float(), batch.thermal.permute(0, 3, 1, 2).float())


def iter_validation_batches(
    frames: Sequence[FramePaths], preprocessing: Preprocessing, device: torch.device
) -> Iterator[TrainingSample]:
    """Yield `frames` without augmentation, in batches on `device`."""
    for start in range(0, len(frames), _BATCH_SIZE):
        samples = [
            make_validation_sample(read_frame_images(paths), preprocessing)
            for paths in frames[start : start + _BATCH_SIZE]
        ]
        yield TrainingSample(*(tensor.to(device) for tensor in default_collate(samples)))


@torch.no_grad()
def validate_network(network: RaSod, mixture: WeightedDatasetMixture) -> ValidationResult | None:
    """Compute the S-measure at the network's input size; None if no mask is held out."""
    s_measures, weights, previews = {}, [], []
    for split in mixture.splits:
        frames = [paths for paths in split.validation_frames if paths.mask]
        if not frames:
            continue
        frame_scores = []
        batches = iter_validation_batches(frames, mixture.recipe.preprocessing, network.mean.device)
        for batch_index, batch in enumerate(batches):
            logits = predict_batch(network, batch).logits.float()
            saliency = network.upsample_logits(logits, batch.mask.shape[-1]).sigmoid()
            for actual, mask in zip(saliency.cpu().numpy(), batch.mask.cpu().numpy(), strict=True):
                frame_scores.append(compute_s_measure(actual[0], mask[0] > 127))
            if batch_index == 0:
                previews.append(_make_previews(batch, saliency))
        s_measures[split.settings.path] = float(np.mean(frame_scores))
        weights.append(split.settings.weight)
    if not s_measures:
        return None
    score = float(np.average(list(s_measures.values()), weights=weights))
    return ValidationResult(s_measures, score, torch.cat(previews))


def _make_previews(batch: TrainingSample, saliency: Tensor) -> Tensor:
    cameras = [images.permute(0, 3, 1, 2) for images in (batch.rgb, batch.thermal)]
    panels = [*cameras, batch.mask, (saliency * 255).byte()]
    return torch.cat([panel[:_PREVIEW_COUNT].expand(-1, 3, -1, -1) for panel in panels], 3).cpu()
