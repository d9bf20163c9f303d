"""Inference equivalents of the encoders' modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.encoder import Modulation, PerModality
from rasod_ros.network.layers import compute_spatial_mean
from rasod_ros.network.optimization.convolutions import (
    concatenate_convs,
    make_conv_like,
    pad_conv_channels,
)
from rasod_ros.network.released_encoder import RoutedConv

# A logit that is lower by this amount has zero softmax weight, and is still finite in fp16.
_MASK_LOGIT_OFFSET = 1e4


class BatchedModulation(nn.Module):
    """The experts and adapters of `modulation` as one low-rank transform, for one image pair.

    A scale on each hidden channel applies the routing and disables the other modality's adapter.
    `modulation` must have an expert bank.
    """

    router_mask: Tensor
    expert_to_channel: Tensor
    adapter_mask: Tensor

    def __init__(self, modulation: Modulation) -> None:
        super().__init__()
        bank: Any = modulation.bank
        adapter = modulation.adapter
        adapters: list[Any] = [adapter.rgb, adapter.thermal] if adapter else []
        transforms = [bank.experts, *adapters]
        self.stride = modulation.stride
        self.router = concatenate_convs([bank.router.rgb, bank.router.thermal])
        self.down = concatenate_convs([transform.down for transform in transforms])
        up_weight = torch.cat([transform.up.weight for transform in transforms], 1)
        self.up = make_conv_like(bank.experts.up, up_weight, None)

        expert_count, rank = bank.router.rgb.out_channels, bank.rank
        modality_one_hot = torch.eye(2)
        router_mask = (modality_one_hot.repeat_interleave(expert_count, 1) - 1) * _MASK_LOGIT_OFFSET
        self.register_buffer("router_mask", router_mask)
        expert_to_channel = torch.eye(expert_count).repeat(2, 1).repeat_interleave(rank, 1)
        self.register_buffer(
            "expert_to_channel", functional.pad(expert_to_channel, (0, len(adapters) * rank))
        )
        adapter_mask = modality_one_hot[:, : len(adapters)].repeat_interleave(rank, 1)
        self.register_buffer("adapter_mask", functional.pad(adapter_mask, (expert_count * rank, 0)))

    def forward(self, stage_input: Tensor, stage_output: Tensor) -> Tensor:
        """Compute `Modulation.forward` for a `stage_input` and `stage_output` of batch size 2."""
        x = functional.avg_pool2d(stage_input, self.stride) if self.stride > 1 else stage_input
        router_logits = self.router(compute_spatial_mean(stage_output)).reshape(2, -1)
        routing_weights = (router_logits + self.router_mask).softmax(1)
        hidden_scale = routing_weights @ self.expert_to_channel + self.adapter_mask
        hidden_scale = hidden_scale.reshape(2, -1, 1, 1)
        return stage_output + self.up(functional.relu(self.down(x)) * hidden_scale)


class _ConvWithAdapter(nn.Module):
    def __init__(self, main: nn.Module, adapter: nn.Module) -> None:
        super().__init__()
        self.main, self.adapter = main, adapter

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.adapter(x)


def merge_expert_convs(routed_conv: RoutedConv) -> nn.Module:
    """Return an equivalent of `routed_conv` with one convolution and one adapter per modality.

    The routing weights are constant (the softmax of the router's bias), so the weighted sum of the
    convolutions is a convolution. Batch norm must already be folded.
    """
    branches: list[Any] = [routed_conv.main, *routed_conv.experts]
    convs = [branch[0] for branch in branches]
    modality_modules = []
    for modality in ("rgb", "thermal"):
        coefficients = [1, *getattr(routed_conv.router, modality).bias.softmax(0)]
        terms = list(zip(coefficients, convs, strict=True))
        weight = torch.stack([coefficient * conv.weight for coefficient, conv in terms]).sum(0)
        bias = torch.stack([coefficient * conv.bias for coefficient, conv in terms]).sum(0)
        adapter = getattr(routed_conv.adapter, modality)
        modality_modules.append(_ConvWithAdapter(make_conv_like(convs[0], weight, bias), adapter))
    return PerModality(*modality_modules)


def pad_res2net_splits(block: Any, channel_multiple: int) -> nn.Module:
    """Zero-pad the channel splits of a Res2Net `block` to `channel_multiple`, and return it.

    The block is modified in place. Batch norm must already be folded.
    """
    padded_size = -(-block.width // channel_multiple) * channel_multiple
    if padded_size != block.width:
        sizes = (block.width, padded_size)
        block.conv1 = pad_conv_channels(block.conv1, *sizes, pad_input=False, pad_output=True)
        block.conv3 = pad_conv_channels(block.conv3, *sizes, pad_input=True, pad_output=False)
        for index, conv in enumerate(block.convs):
            block.convs[index] = pad_conv_channels(conv, *sizes, pad_input=True, pad_output=True)
        block.width = padded_size
    return block
