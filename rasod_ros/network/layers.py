"""Layers and tensor operations that the other network modules share."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class FeatureLevel:
    """The channel count of one feature pyramid level, and its stride in input pixels."""

    channels: int
    stride: int


class ConvNorm(nn.Sequential):
    """A convolution with "same" padding, batch normalization and, if `relu`, a ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int] = 1,
        *,
        relu: bool = True,
        stride: int = 1,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        height, width = (kernel_size, kernel_size) if isinstance(kernel_size, int) else kernel_size
        padding = (height // 2 * dilation, width // 2 * dilation)
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=bias),
            nn.BatchNorm2d(out_channels),
            *([nn.ReLU(inplace=True)] if relu else []),
        )


def make_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, *, bias: bool = True
) -> nn.Conv2d:
    """Return a convolution that preserves height and width. `kernel_size` must be odd."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias)


def make_mlp(
    in_channels: int, hidden_channels: int, out_channels: int, kernel_size: int = 1
) -> nn.Sequential:
    """Return a `kernel_size` convolution followed by a ReLU and a 1×1 convolution."""
    return nn.Sequential(
        make_conv(in_channels, hidden_channels, kernel_size),
        nn.ReLU(inplace=True),
        make_conv(hidden_channels, out_channels),
    )


def compute_spatial_mean(x: Tensor) -> Tensor:
    """Apply global average pooling to `x` (B×C×h×w), returning B×C×1×1."""
    return x.mean((2, 3), keepdim=True)


def upsample_bilinear(x: Tensor, scale_factor: int, *, align_corners: bool) -> Tensor:
    """Multiply the height and width of `x` (B×C×h×w) by `scale_factor`.

    A scale factor, unlike an output size, keeps the exported graph valid at every input size.
    """
    if scale_factor == 1:
        return x
    return functional.interpolate(
        x, scale_factor=float(scale_factor), mode="bilinear", align_corners=align_corners
    )
