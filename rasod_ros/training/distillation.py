"""Knowledge distillation from the recipe's `teacher`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rasod_ros.network.rasod import RaSod
from rasod_ros.training.samples import TrainingSample
from rasod_ros.training.validation import predict_batch

# The weight of the teacher's output in the target of a frame that has a mask.
_TEACHER_WEIGHT = 0.4
_MATCHED_LEVEL_COUNT = 2
_RIDGE = 1e-2


class Distiller:
    """Provides the soft targets and the feature loss with which `teacher` trains `student`."""

    def __init__(self, teacher: RaSod, student: RaSod) -> None:
        self._teacher = teacher.eval().requires_grad_(False)
        self._features: dict[Any, list[Tensor]] = {}
        self._encoders = (student.encoder, teacher.encoder)
        for encoder in self._encoders:
            encoder.register_forward_hook(self._record_features)

    @torch.no_grad()
    def label_batch(self, batch: TrainingSample) -> TrainingSample:
        """Blend the teacher's saliency into the masks of `batch`, or use it for absent ones."""
        logits = predict_batch(self._teacher, batch).logits.float()
        saliency = self._teacher.upsample_logits(logits, batch.mask.shape[-1]).sigmoid() * 255
        blended = torch.lerp(batch.mask.float(), saliency, _TEACHER_WEIGHT)
        mask = torch.where(batch.has_mask[:, None, None, None], blended, saliency)
        return batch._replace(mask=mask, has_mask=torch.ones_like(batch.has_mask))

    def compute_feature_loss(self) -> Tensor:
        """Compare the coarsest encoder features of both networks' latest forward passes."""
        levels = zip(*(self._features.pop(encoder) for encoder in self._encoders), strict=True)
        return torch.stack([_compute_regression_error(*level) for level in levels]).mean()

    def _record_features(self, encoder: Any, inputs: Any, features: list[Tensor]) -> None:
        self._features[encoder] = features[-_MATCHED_LEVEL_COUNT:]


def _compute_regression_error(student_features: Tensor, teacher_features: Tensor) -> Tensor:
    """Return the fraction of the teacher's variance that no linear map of the student's explains.

    The map is solved per batch by ridge regression, so it adds no trainable parameters.
    """
    inputs, targets = map(_standardize_features, (student_features, teacher_features))
    with torch.no_grad():
        covariance = inputs.T @ inputs / len(inputs)
        covariance.diagonal().add_(_RIDGE)
        projection = torch.linalg.solve_ex(covariance, inputs.T @ targets / len(inputs)).result
    return functional.mse_loss(inputs @ projection, targets)


def _standardize_features(features: Tensor) -> Tensor:
    """Convert B×C×h×w to (B·h·w)×C, normalized per position and then per channel."""
    tokens = features.permute(0, 2, 3, 1).flatten(0, 2).float()
    tokens = functional.layer_norm(tokens, tokens.shape[1:])
    return functional.batch_norm(tokens, None, None, training=True, eps=1e-4)
