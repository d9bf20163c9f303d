"""Pixel-wise modality competition (section 3.4, equations 10 and 11), and its ablation."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rasod_ros.network.layers import ConvNorm, compute_spatial_mean, make_conv, make_mlp


class CompetitionOutput(NamedTuple):
    """The weighted combination of the modalities, and the weight that produced it."""

    feature: Tensor
    """H of equation 11, B×C×h×w."""
    rgb_weight: Tensor
    """W of equation 10 for RGB, B×1×h×w. The thermal weight is 1 − `rgb_weight`."""


class ModalityCompetition(nn.Module):
    """Per-pixel weighting of the RGB and thermal states.

    Args:
        channels: The channel count of every state.
        kernel_size: The kernel size of the weight predictor.
        use_transforms: Whether a convolution is applied to each modality's state and to the sum,
            as in the authors' checkpoint.
    """

    def __init__(self, channels: int, kernel_size: int, *, use_transforms: bool) -> None:
        super().__init__()

        def make_transform() -> nn.Module:
            return ConvNorm(channels, channels, 3) if use_transforms else nn.Identity()

        self.rgb, self.thermal, self.output = make_transform(), make_transform(), make_transform()
        hidden_channels = channels if kernel_size > 1 else channels // 2
        self.judge = make_mlp(3 * channels, hidden_channels, 2, kernel_size)

    def forward(self, fusion: Tensor, rgb: Tensor, thermal: Tensor) -> CompetitionOutput:
        """Combine the upsampled `fusion` state with the modality states, all B×C×h×w."""
        rgb, thermal = self.rgb(rgb), self.thermal(thermal)
        logits = self.judge(torch.cat([fusion, rgb, thermal], 1))
        # The softmax of two logits is the sigmoid of their difference.
        rgb_weight = (logits[:, :1] - logits[:, 1:]).sigmoid()
        feature = self.output(thermal + rgb_weight * (rgb - thermal) + fusion)
        return CompetitionOutput(feature, rgb_weight)


class DynamicAggregation(nn.Module):
    """ConTriNet's MDAM (Table 10), which predicts one modality weight per image, not per pixel."""

    SOFTMAX_TEMPERATURE = 30.0

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.combine = ConvNorm(2 * channels, channels, 3, relu=False)
        self.judge = nn.Sequential(
            make_conv(channels, channels // 4, bias=False),
            nn.ReLU(),
            make_conv(channels // 4, 2, bias=False),
        )
        self.detail = make_mlp(channels, channels, channels, 3)
        self.output = ConvNorm(channels, channels, 3)

    def forward(self, fusion: Tensor, rgb: Tensor, thermal: Tensor) -> CompetitionOutput:
        """Combine the upsampled `fusion` state with the modality states, all B×C×h×w."""
        combined = self.combine(torch.cat([fusion * rgb, fusion * thermal], 1))
        logits = self.judge(compute_spatial_mean(combined))
        rgb_weight = (logits / self.SOFTMAX_TEMPERATURE).softmax(1)[:, :1]
        weighted = combined * (rgb_weight * self.detail(rgb).sigmoid() + (1 - rgb_weight) * thermal)
        feature = fusion + self.output(weighted)
        return CompetitionOutput(feature, rgb_weight.expand_as(fusion[:, :1]))
