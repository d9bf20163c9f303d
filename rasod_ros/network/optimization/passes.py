"""Optimization passes. Each modifies a network in place and preserves its outputs."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from timm.models.res2net import Bottle2neck
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from rasod_ros.network.blocks import PyramidBlock
from rasod_ros.network.encoder import Modulation
from rasod_ros.network.optimization.decoder import FusedPyramidBlock
from rasod_ros.network.optimization.encoder import (
    BatchedModulation,
    merge_expert_convs,
    pad_res2net_splits,
)
from rasod_ros.network.rasod import RaSod
from rasod_ros.network.released_encoder import RoutedConv

# The fp32 lane count of an AVX2 register, and the alignment that tensor cores require in fp16.
_CHANNEL_MULTIPLE = 8


def fuse_network(network: RaSod) -> RaSod:
    """Return a copy of `network` with all passes applied, for inference at batch size 1."""
    fused_network = copy.deepcopy(network).eval()
    with torch.no_grad():
        for apply_pass in _PASSES:
            apply_pass(fused_network)
    return fused_network.eval().requires_grad_(False)


def fold_batch_norm(network: nn.Module) -> None:
    """Fold each batch norm of `network` into the convolution that is declared directly before it.

    This relies on the declaration order being the execution order.
    """
    for module in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.ModuleList) and isinstance(norm, nn.ModuleList):
                for index in range(min(len(conv), len(norm))):
                    _fold_conv_norm(conv, str(index), norm, str(index))
            elif isinstance(conv, nn.Sequential) and len(conv):
                _fold_conv_norm(conv, list(dict(conv.named_children()))[-1], module, norm_name)
            else:
                _fold_conv_norm(module, conv_name, module, norm_name)


def fold_constant_routing(network: nn.Module) -> None:
    """Merge the experts of each `RoutedConv` in `network`. Requires `fold_batch_norm`."""
    _replace_modules(network, RoutedConv, merge_expert_convs)


def merge_parallel_convolutions(network: nn.Module) -> None:
    """Fuse the projections of each `PyramidBlock` in `network`. Requires `fold_batch_norm`."""
    _replace_modules(network, PyramidBlock, FusedPyramidBlock)


def batch_modalities(network: nn.Module) -> None:
    """Replace each `Modulation` in `network` that has experts with a `BatchedModulation`."""
    _replace_modules(
        network, Modulation, lambda module: BatchedModulation(module) if module.bank else module
    )


def align_channels(network: nn.Module) -> None:
    """Pad the Res2Net splits in `network` to a SIMD width. Requires `fold_batch_norm`."""
    _replace_modules(
        network, Bottle2neck, lambda block: pad_res2net_splits(block, _CHANNEL_MULTIPLE)
    )


def disable_ceil_mode(network: nn.Module) -> None:
    """Clear `ceil_mode`, which Torch-TensorRT does not support, on 2×2 average pooling layers.

    Every pooled dimension in `network` is even, so the output size is unchanged.
    """
    for module in network.modules():
        if isinstance(module, nn.AvgPool2d) and module.kernel_size == 2:
            module.ceil_mode = False


_PASSES = (
    fold_batch_norm,
    fold_constant_routing,
    merge_parallel_convolutions,
    batch_modalities,
    align_channels,
    disable_ceil_mode,
)


def _replace_modules(
    network: nn.Module, module_type: type, make_replacement: Callable[[Any], nn.Module]
) -> None:
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, module_type):
                setattr(module, name, make_replacement(child))


def _fold_conv_norm(
    conv_parent: nn.Module, conv_name: str, norm_parent: nn.Module, norm_name: str
) -> None:
    conv, norm = getattr(conv_parent, conv_name), getattr(norm_parent, norm_name)
    # A subclass of BatchNorm2d may include an activation, which folding would remove.
    if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
        setattr(conv_parent, conv_name, fuse_conv_bn_eval(conv, norm))
        setattr(norm_parent, norm_name, nn.Identity())
