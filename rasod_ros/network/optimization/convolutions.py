"""Construction of convolutions from the weights of existing ones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def make_conv_like(template: Any, weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    """Return a convolution of `weight` and `bias` with the geometry of the `template` one."""
    out_channels, in_channels = weight.shape[:2]
    geometry = (template.kernel_size, template.stride, template.padding, template.dilation)
    conv = nn.Conv2d(in_channels, out_channels, *geometry, 1, bias is not None, device="meta")
    conv.weight = nn.Parameter(weight.contiguous())
    conv.bias = None if bias is None else nn.Parameter(bias)
    return conv


def concatenate_convs(convs: Sequence[Any]) -> nn.Conv2d:
    """Return one convolution whose output is the channel concatenation of those of `convs`."""
    weight = torch.cat([conv.weight for conv in convs])
    return make_conv_like(convs[0], weight, torch.cat([conv.bias for conv in convs]))


def pad_conv_channels(
    conv: Any, split_size: int, padded_size: int, *, pad_input: bool, pad_output: bool
) -> nn.Conv2d:
    """Return `conv` with each split of `split_size` channels zero-padded to `padded_size`.

    `pad_input` and `pad_output` select the channel axes that are padded.
    """

    def pad_axis(values: Tensor, axis: int) -> Tensor:
        splits = values.movedim(axis, -1).unflatten(-1, (-1, split_size))
        return functional.pad(splits, (0, padded_size - split_size)).flatten(-2).movedim(-1, axis)

    weight, bias = pad_axis(conv.weight, 1) if pad_input else conv.weight, conv.bias
    if pad_output:
        weight, bias = pad_axis(weight, 0), pad_axis(bias, 0)
    return make_conv_like(conv, weight, bias)
