"""The decoder block G of equations 5, 6 and 9, in two sizes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.layers import ConvNorm, compute_spatial_mean, make_conv


class PyramidBlock(nn.Module):
    """The paper's block: four cascaded branches with increasing receptive fields."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(
            ConvNorm(in_channels, out_channels, relu=False) for _ in range(4)
        )
        self.branches = nn.ModuleList(
            nn.Sequential(
                ConvNorm(out_channels, out_channels, (1, kernel_size), relu=False),
                ConvNorm(out_channels, out_channels, (kernel_size, 1), relu=False),
                ConvNorm(out_channels, out_channels, 3, dilation=kernel_size, relu=False),
            )
            for kernel_size in (3, 5, 7)
        )
        self.merge = ConvNorm(4 * out_channels, out_channels, 3, relu=False)
        self.shortcut = ConvNorm(in_channels, out_channels, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` from B×in_channels×h×w to B×out_channels×h×w."""
        first_output, *projections = (entry(x) for entry in self.entries)
        outputs = [first_output]
        for projection, branch in zip(projections, self.branches, strict=True):
            outputs.append(branch(projection + outputs[-1]))
        return functional.relu(self.merge(torch.cat(outputs, 1)) + self.shortcut(x))


class CompactBlock(nn.Module):
    """A 1×1 projection and a residual 3×3 convolution.

    `global_context` adds the projected spatial mean and a second, dilated residual convolution,
    which are cheap at the low-resolution levels.
    """

    def __init__(self, in_channels: int, out_channels: int, *, global_context: bool) -> None:
        super().__init__()
        self.entry = ConvNorm(in_channels, out_channels)
        self.context = make_conv(out_channels, out_channels) if global_context else None
        self.residuals = nn.ModuleList(
            ConvNorm(out_channels, out_channels, 3, dilation=dilation, relu=False)
            for dilation in ((1, 2) if global_context else (1,))
        )

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` from B×in_channels×h×w to B×out_channels×h×w."""
        x = self.entry(x)
        if self.context is not None:
            x = x + self.context(compute_spatial_mean(x))
        for residual in self.residuals:
            x = functional.relu(x + residual(x))
        return x
