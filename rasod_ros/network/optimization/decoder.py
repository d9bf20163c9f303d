"""Inference equivalents of the decoder's modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.blocks import PyramidBlock
from rasod_ros.network.optimization.convolutions import concatenate_convs


class FusedPyramidBlock(nn.Module):
    """`block` with its five parallel 1×1 convolutions merged. Batch norm must already be folded."""

    def __init__(self, block: PyramidBlock) -> None:
        super().__init__()
        projections: list[Any] = [block.shortcut, *block.entries]
        self.out_channels = projections[0][0].out_channels
        self.entries = concatenate_convs([projection[0] for projection in projections])
        self.branches, self.merge = block.branches, block.merge

    def forward(self, x: Tensor) -> Tensor:
        """Return the result of `PyramidBlock.forward` for `x`."""
        shortcut, first_output, *projections = self.entries(x).split(self.out_channels, 1)
        outputs = [first_output]
        for projection, branch in zip(projections, self.branches, strict=True):
            outputs.append(branch(projection + outputs[-1]))
        return functional.relu(self.merge(torch.cat(outputs, 1)) + shortcut)
