"""The reliability-conditioned backbone representation (section 3.2, equations 1 to 4).

Both modalities are processed as one batch of size 2B, with RGB in the first half.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.backbone import Backbone
from rasod_ros.network.config import Architecture
from rasod_ros.network.layers import FeatureLevel, compute_spatial_mean, make_conv

# The ImageNet statistics, averaged over the color channels.
_GRAY_MEAN, _GRAY_STD = 0.449, 0.226


class PerModality(nn.Module):
    """A pair of modules with separate weights, one for each modality."""

    def __init__(self, rgb: nn.Module, thermal: nn.Module) -> None:
        super().__init__()
        self.rgb = rgb
        self.thermal = thermal

    def forward(self, x: Tensor) -> Tensor:
        """Apply `rgb` to the first half of the batch `x` and `thermal` to the second half."""
        rgb, thermal = x.chunk(2)
        return torch.cat([self.rgb(rgb), self.thermal(thermal)])


class LowRankTransform(nn.Module):
    """A bottleneck of `rank` channels, initialized to output zero so that it starts as a no-op."""

    def __init__(self, in_channels: int, rank: int, out_channels: int) -> None:
        super().__init__()
        self.down = make_conv(in_channels, rank)
        self.up = make_conv(rank, out_channels, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, hidden_scale: Tensor | None = None) -> Tensor:
        """Transform `x`, multiplying the hidden channels by `hidden_scale` (B×rank×1×1) if set."""
        hidden = functional.relu(self.down(x))
        return self.up(hidden if hidden_scale is None else hidden * hidden_scale)


class ExpertBank(nn.Module):
    """A mixture of `expert_count` low-rank experts: equation 2 and the sum in equation 3.

    Each expert ends in a linear map, so all of them run as one `LowRankTransform` whose hidden
    channels are scaled by their expert's routing weight.
    """

    def __init__(self, in_channels: int, rank: int, out_channels: int, expert_count: int) -> None:
        super().__init__()
        self.rank = rank
        self.router = PerModality(
            make_conv(out_channels, expert_count), make_conv(out_channels, expert_count)
        )
        self.experts = LowRankTransform(in_channels, rank * expert_count, out_channels)

    def forward(self, x: Tensor, stage_output: Tensor) -> Tensor:
        """Apply the experts to `x`, with routing weights predicted from `stage_output`."""
        # α of equation 2, 2B×K×1×1.
        routing_weights = self.router(compute_spatial_mean(stage_output)).softmax(1)
        hidden_scale = routing_weights.expand(-1, -1, self.rank, -1).flatten(1)[:, :, None, None]
        return self.experts(x, hidden_scale)


class Modulation(nn.Module):
    """The experts and adapters (equations 3 and 4) of the stage between two feature levels."""

    def __init__(
        self, input_level: FeatureLevel, output_level: FeatureLevel, architecture: Architecture
    ) -> None:
        super().__init__()
        rank = max(input_level.channels // 64, 1) * 8
        dimensions = (input_level.channels, rank, output_level.channels)
        self.stride = output_level.stride // input_level.stride
        self.bank = ExpertBank(*dimensions, architecture.experts) if architecture.experts else None
        self.adapter = (
            PerModality(LowRankTransform(*dimensions), LowRankTransform(*dimensions))
            if architecture.adapters
            else None
        )

    def forward(self, stage_input: Tensor, stage_output: Tensor) -> Tensor:
        """Return `stage_output` plus the residuals computed from `stage_input`."""
        x = functional.avg_pool2d(stage_input, self.stride) if self.stride > 1 else stage_input
        feature = stage_output
        if self.bank is not None:
            feature = feature + self.bank(x, stage_output)
        if self.adapter is not None:
            feature = feature + self.adapter(x)
        return feature


class ConditionedEncoder(nn.Module):
    """A shared backbone with a `Modulation` at each stage. `pretrained` loads ImageNet weights."""

    def __init__(self, architecture: Architecture, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(architecture.backbone, pretrained=pretrained)
        levels = self.backbone.levels
        self.modulations = nn.ModuleList(
            Modulation(input_level, output_level, architecture)
            for input_level, output_level in pairwise(levels)
        )
        self.first_level_index = 1 if architecture.compact else 0
        self.levels = levels[self.first_level_index :]

    def forward(self, rgb: Tensor, thermal: Tensor) -> list[Tensor]:
        """Return the features F_l of `levels`, each 2B×C×h×w.

        `rgb` (B×3×H×W) is normalized by the ImageNet statistics; `thermal` (B×1×H×W) is in [0, 1].
        """
        normalized_thermal = ((thermal - _GRAY_MEAN) / _GRAY_STD).expand(-1, 3, -1, -1)
        features = self.backbone(
            torch.cat([rgb, normalized_thermal]),
            lambda index, x, stage_output: self.modulations[index](x, stage_output),
        )
        return features[self.first_level_index :]
