"""Protection against forgetting, which needs none of the original training data.

Fine-tuning keeps the initial BatchNorm statistics, and each checkpoint interpolates between the
initial and the trained weights (Wortsman et al., "Robust fine-tuning of zero-shot models").
"""

import copy

import torch
from torch import nn

from rasod_ros.network.rasod import RaSod


def freeze_batch_statistics(network: nn.Module) -> None:
    """Make every BatchNorm layer use and keep its running statistics, until `network.train()`."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()


@torch.no_grad()
def interpolate_networks(
    trained_network: RaSod, initial_network: RaSod, initial_fraction: float
) -> RaSod:
    """Return a copy of `trained_network`, blended with `initial_fraction` of `initial_network`."""
    network = copy.deepcopy(trained_network)
    for parameter, initial_value in zip(
        network.parameters(), initial_network.parameters(), strict=True
    ):
        parameter.lerp_(initial_value.to(parameter.device), initial_fraction)
    return network
