"""The supervised losses: equation 14, and optional terms for the sum, the gates and the errors."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rasod_ros.network.rasod import Prediction
from rasod_ros.training.recipe import LossSettings
from rasod_ros.training.samples import TrainingSample

# The gate targets at severity 0 and 1. The first is above zero because the gate also controls the
# cross-modal exchange, which healthy streams use.
HEALTHY_GATE, FAILED_GATE = 0.2, 0.95
_EDGE_KERNEL_SIZE = 31
_PIXEL_DIMENSIONS = (1, 2, 3)


def compute_losses(
    prediction: Prediction,
    batch: TrainingSample,
    settings: LossSettings,
    upsample_logits: Callable[[Tensor, int], Tensor],
) -> dict[str, Tensor]:
    """Return each weighted loss term by name.

    `upsample_logits(logits, size)` resizes a head's output to the size of the mask.
    """
    mask = batch.mask.float() / 255
    size = mask.shape[-1]
    sample_weights = batch.has_mask / batch.has_mask.sum().clamp(min=1)
    pixel_weights = torch.ones_like(mask)
    if settings.edges:
        pixel_weights = pixel_weights + settings.edges * (_apply_box_filter(mask) - mask).abs()

    def compute_saliency_loss(logits: Tensor) -> Tensor:
        bce, iou = _compute_bce_and_iou(logits, mask, pixel_weights)
        return (sample_weights * (settings.bce * bce + settings.iou * iou)).sum()

    stream_losses = [
        compute_saliency_loss(upsample_logits(logits.float(), size))
        for logits in prediction.streams
    ]
    fused_logits = upsample_logits(prediction.logits.float(), size)
    losses = {"streams": settings.streams * torch.stack(stream_losses).sum()}
    if settings.sum:
        losses["sum"] = settings.sum * compute_saliency_loss(fused_logits)
    if settings.gates and prediction.gates:
        level_losses = [
            _compute_gate_loss(torch.cat(gates, 1).float(), batch.severity)
            for gates in prediction.gates
        ]
        # The finest level is the published one, so it has extra weight.
        losses["gates"] = settings.gates * (level_losses[-1] + torch.stack(level_losses).mean())
    if prediction.error is not None:
        is_error = ((fused_logits > 0) != (mask > 0.5)).float()
        error_losses = _compute_bce(upsample_logits(prediction.error.float(), size), is_error)
        losses["error"] = (sample_weights * error_losses.mean(_PIXEL_DIMENSIONS)).sum()
    return losses


def _compute_bce(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")


def _compute_bce_and_iou(logits: Tensor, mask: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weighted cross-entropy and IoU losses of each image."""
    bce = (weights * _compute_bce(logits, mask)).sum(_PIXEL_DIMENSIONS)
    probability = logits.sigmoid()
    intersection = (weights * probability * mask).sum(_PIXEL_DIMENSIONS)
    union = (weights * (probability + mask)).sum(_PIXEL_DIMENSIONS) - intersection
    return bce / weights.sum(_PIXEL_DIMENSIONS), 1 - (intersection + 1) / (union + 1)


def _apply_box_filter(mask: Tensor) -> Tensor:
    """Filter with two matrix products, which on a CPU are much faster than pooling."""
    indices = torch.arange(mask.shape[-1], device=mask.device)
    kernel = ((indices - indices[:, None]).abs() <= _EDGE_KERNEL_SIZE // 2) / _EDGE_KERNEL_SIZE
    return kernel @ mask @ kernel


def _compute_gate_loss(logits: Tensor, severity: Tensor) -> Tensor:
    severity = functional.avg_pool2d(severity, severity.shape[-1] // logits.shape[-1])
    target = HEALTHY_GATE + (FAILED_GATE - HEALTHY_GATE) * severity.nan_to_num()
    return (_compute_bce(logits, target) * ~severity.isnan()).mean()
