"""The encoder of the authors' checkpoint, with experts in the last backbone stage only."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.errors import SettingsError
from rasod_ros.network.backbone import Backbone
from rasod_ros.network.config import Architecture
from rasod_ros.network.encoder import PerModality
from rasod_ros.network.layers import ConvNorm, make_conv


class RoutedConv(nn.Module):
    """The backbone's 3×3 `conv` and its `norm`, with parallel experts and per-modality adapters."""

    def __init__(self, conv: nn.Conv2d, norm: nn.Module, expert_count: int) -> None:
        super().__init__()
        channels, stride = conv.in_channels, conv.stride[0]

        def make_adapter() -> nn.Module:
            return nn.Sequential(
                ConvNorm(channels, channels // 4),
                ConvNorm(channels // 4, channels // 4, 3, stride=stride),
                ConvNorm(channels // 4, channels, relu=False),
            )

        self.main = nn.Sequential(conv, norm)
        self.experts = nn.ModuleList(
            ConvNorm(channels, channels, 3, stride=stride, relu=False) for _ in range(expert_count)
        )
        self.router = PerModality(
            nn.Linear(channels, expert_count), nn.Linear(channels, expert_count)
        )
        self.adapter = PerModality(make_adapter(), make_adapter())

    def forward(self, x: Tensor) -> Tensor:
        """Return the sum of the convolution, the adapter and the weighted experts of `x`."""
        # An instance-normalized feature has zero mean, so the routing depends only on the bias.
        routing_weights = self.router(functional.instance_norm(x).mean((2, 3))).softmax(1)
        output = self.main(x) + self.adapter(x)
        for index, expert in enumerate(self.experts):
            output = output + routing_weights[:, index, None, None, None] * expert(x)
        return output


class ReleasedEncoder(nn.Module):
    """A Res2Net whose last stage uses `RoutedConv`. `pretrained` loads ImageNet weights.

    Raises:
        SettingsError: `architecture` has another backbone, no experts or no adapters.
    """

    def __init__(self, architecture: Architecture, *, pretrained: bool) -> None:
        super().__init__()
        if not (
            architecture.backbone.startswith("res2net")
            and architecture.experts
            and architecture.adapters
        ):
            raise SettingsError(
                "structure `released` needs a Res2Net with experts and adapters, but got "
                f"backbone={architecture.backbone}, experts={architecture.experts}, "
                f"adapters={architecture.adapters}; use the `paper` preset for ablations"
            )
        self.thermal_input = make_conv(1, 3)
        self.backbone = Backbone(architecture.backbone, pretrained=pretrained)
        self.levels = self.backbone.levels
        last_stage: Any = self.backbone.stages[-1]
        for block in last_stage:
            for index, (conv, norm) in enumerate(zip(block.convs, block.bns, strict=True)):
                block.convs[index] = RoutedConv(conv, norm, architecture.experts)
                block.bns[index] = nn.Identity()

    def forward(self, rgb: Tensor, thermal: Tensor) -> list[Tensor]:
        """Return the features of `levels`, with the shapes of `ConditionedEncoder.forward`."""
        batch = torch.cat([rgb, self.thermal_input(thermal)])
        return self.backbone(batch, lambda _index, _input, stage_output: stage_output)
