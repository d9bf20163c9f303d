"""Networks with reproducible random weights, for benchmarks and tests."""

import torch
from torch import nn

from rasod_ros.network.config import Architecture
from rasod_ros.network.rasod import RaSod


def make_seeded_network(architecture: Architecture) -> RaSod:
    """Return a network of `architecture` in evaluation mode, with the same weights on every call.

    Unlike in the default initialization, no weight is zero, and the activations neither vanish
    nor explode with depth.
    """
    network, generator = RaSod(architecture).eval(), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim > 1:
                fan_in = parameter[0].numel()
                parameter.normal_(0, (1.2 / fan_in) ** 0.5, generator=generator)
            elif name.endswith("bias"):
                parameter.normal_(0, 0.1, generator=generator)
            else:
                parameter.uniform_(0.7, 1.0, generator=generator)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.get_buffer("running_mean").normal_(0, 0.1, generator=generator)
                module.get_buffer("running_var").uniform_(0.8, 1.2, generator=generator)
    return network
