"""Inference in PyTorch's eager mode, which is the ground truth for every other runtime."""

from functools import partial

import torch
from torch import nn

from rasod_ros.imaging.types import Image
from rasod_ros.network.export import InferenceWrapper
from rasod_ros.network.rasod import RaSod
from rasod_ros.runtime.raw_output import RawOutput
from rasod_ros.runtime.reference import ReferenceOutput

TORCH_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def run_eager(module: nn.Module, rgb: Image, thermal: Image) -> RawOutput:
    """Run `module`, an `InferenceWrapper`, on uint8 `rgb` (S×S×3) and `thermal` (S×S)."""
    device = next(module.parameters()).device
    images = (rgb, thermal[..., None])
    inputs = [torch.tensor(image[None].copy(), device=device) for image in images]
    with torch.inference_mode():
        logits, maps = module(*inputs)
    return RawOutput(logits[0, 0].cpu().numpy(), maps[0].cpu().numpy())


def compute_eager_reference(network: RaSod, input_size: int) -> ReferenceOutput:
    """Return the reference output of the unfused `network` at `input_size` pixels a side."""
    return ReferenceOutput.from_inference(partial(run_eager, InferenceWrapper(network)), input_size)
