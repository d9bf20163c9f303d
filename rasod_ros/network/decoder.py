"""The top-down RGB, thermal and fusion streams (equations 5, 6 and 9)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rasod_ros.network.blocks import CompactBlock, PyramidBlock
from rasod_ros.network.competition import DynamicAggregation, ModalityCompetition
from rasod_ros.network.config import Architecture
from rasod_ros.network.exchange import (
    Gates,
    NoExchange,
    PlainExchange,
    ReleasedExchange,
    UncertaintyExchange,
)
from rasod_ros.network.fusion import ModalityFusion
from rasod_ros.network.layers import FeatureLevel, upsample_bilinear


class Streams(NamedTuple):
    """One tensor for each decoder stream."""

    rgb: Tensor
    thermal: Tensor
    fusion: Tensor


class DecoderOutput(NamedTuple):
    """The inputs of the prediction heads, and the decoder's reliability signals."""

    states: Streams
    """The finest level's states (D_0), each B×C×H/4×W/4."""
    gates: list[Gates]
    """The gates of every level that has them, coarsest first."""
    rgb_weight: Tensor
    """The finest level's RGB weight (W_0), B×1×H/4×W/4."""


class DecoderLevel(nn.Module):
    """The modules that decode `levels[index]`.

    `upsample_factor` is the ratio of this level's resolution to that of the next coarser level,
    or 0 at the coarsest level.
    """

    def __init__(self, architecture: Architecture, levels: list[FeatureLevel], index: int) -> None:
        super().__init__()
        level, channels = levels[index], architecture.width
        kernel_size = 1 if architecture.compact else 3
        is_coarsest = index == len(levels) - 1
        self.upsample_factor = 0 if is_coarsest else levels[index + 1].stride // level.stride
        pool_size = level.stride // levels[index - 1].stride if index else 0

        def make_block(feature_channels: int) -> nn.Module:
            in_channels = feature_channels + (0 if is_coarsest else channels)
            if architecture.compact:
                return CompactBlock(in_channels, channels, global_context=level.stride >= 16)
            return PyramidBlock(in_channels, channels)

        self.mfm = ModalityFusion(level.channels, channels, kernel_size, pool_size=pool_size)
        self.rgb, self.thermal = make_block(level.channels), make_block(level.channels)
        self.fusion = make_block(channels)
        self.exchange = _make_exchange(architecture, kernel_size, is_finest=index == 0)
        self.competition = (
            nn.Identity() if is_coarsest else _make_competition(architecture, kernel_size)
        )


class Decoder(nn.Module):
    """The decoder that `architecture` specifies, for the encoder's `levels` (finest first)."""

    def __init__(self, architecture: Architecture, levels: list[FeatureLevel]) -> None:
        super().__init__()
        self.align_corners = architecture.structure == "released"
        self.levels = nn.ModuleList(
            DecoderLevel(architecture, levels, index) for index in range(len(levels))
        )

    def forward(self, features: list[Tensor]) -> DecoderOutput:
        """Decode `features`: one 2B×C×h×w tensor per level, finest first, RGB before thermal."""
        level_inputs: list[Streams] = []
        levels = [level for level in self.levels if isinstance(level, DecoderLevel)]
        for level, feature in zip(levels, features, strict=True):
            rgb, thermal = feature.chunk(2)
            finer_fusion = level_inputs[-1].fusion if level_inputs else None
            level_inputs.append(Streams(rgb, thermal, level.mfm(rgb, thermal, finer_fusion)))

        gates: list[Gates] = []
        states: Streams | None = None
        for level, (rgb, thermal, fusion) in zip(levels[::-1], level_inputs[::-1], strict=True):
            if states is not None:
                upsampled = self._upsample_states(states, level.upsample_factor)
                rgb = torch.cat([rgb, upsampled.rgb], 1)
                thermal = torch.cat([thermal, upsampled.thermal], 1)
            rgb, thermal, level_gates = level.exchange(level.rgb(rgb), level.thermal(thermal))
            if level_gates is not None:
                gates.append(level_gates)
            if states is not None:
                competition_output = level.competition(upsampled.fusion, rgb, thermal)
                fusion = torch.cat([fusion, competition_output.feature], 1)
            states = Streams(rgb, thermal, level.fusion(fusion))
        assert states is not None
        return DecoderOutput(states, gates, competition_output.rgb_weight)

    def _upsample_states(self, states: Streams, scale_factor: int) -> Streams:
        return Streams(
            *(upsample_bilinear(x, scale_factor, align_corners=self.align_corners) for x in states)
        )


def _make_exchange(architecture: Architecture, kernel_size: int, *, is_finest: bool) -> nn.Module:
    is_released = architecture.structure == "released"
    if architecture.exchange == "none" or (is_released and is_finest):
        return NoExchange()
    if architecture.exchange == "plain":
        return PlainExchange(architecture.width, kernel_size)
    if is_released:
        return ReleasedExchange(architecture.width)
    return UncertaintyExchange(architecture.width, kernel_size)


def _make_competition(architecture: Architecture, kernel_size: int) -> nn.Module:
    if architecture.competition == "mdam":
        return DynamicAggregation(architecture.width)
    is_released = architecture.structure == "released"
    return ModalityCompetition(architecture.width, kernel_size, use_transforms=is_released)
