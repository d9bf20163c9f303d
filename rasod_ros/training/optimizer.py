"""The AdamW optimizer and its learning rate schedule."""

import torch
from timm.scheduler import CosineLRScheduler

from rasod_ros.network.rasod import RaSod
from rasod_ros.training.recipe import OptimizerSettings


def create_optimizer(network: RaSod, settings: OptimizerSettings) -> torch.optim.Optimizer:
    """Create AdamW for `network`, with a separate backbone rate and decay on kernels only."""
    backbone_parameters = set(network.encoder.backbone.parameters())
    parameter_groups = [
        {
            "params": [
                parameter
                for parameter in network.parameters()
                if parameter.requires_grad
                and (parameter in backbone_parameters, parameter.ndim > 1)
                == (is_backbone, is_kernel)
            ],
            "lr": settings.rate * (settings.backbone_scale if is_backbone else 1),
            "weight_decay": settings.weight_decay if is_kernel else 0.0,
        }
        for is_backbone in (False, True)
        for is_kernel in (False, True)
    ]
    return torch.optim.AdamW([group for group in parameter_groups if group["params"]], fused=True)


def create_scheduler(
    optimizer: torch.optim.Optimizer, settings: OptimizerSettings, step_count: int
) -> CosineLRScheduler:
    """Create a linear warmup and a cosine decay over `step_count` steps."""
    warmup_step_count = int(settings.warmup * step_count)
    return CosineLRScheduler(
        optimizer,
        t_initial=step_count - warmup_step_count,
        warmup_t=warmup_step_count,
        warmup_prefix=True,
        t_in_epochs=False,
    )
