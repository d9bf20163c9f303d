"""Automatic gain control: per-image normalization of brightness and contrast."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rasod_ros.network.layers import FeatureLevel, make_conv

# A power of two, so that 8-bit values remain exact in fp16.
_FULL_SCALE = 256
# Approximately the statistics of an ImageNet image, as fractions of full scale.
_TARGET_MEAN, _TARGET_STD = 0.45, 0.22
# Limits the gain for an image with a lower standard deviation, which is mostly sensor noise.
_NOISE_STD = 3 / _FULL_SCALE


class NormalizedImages(NamedTuple):
    """A batch after gain control, and the statistics that were removed from it."""

    images: Tensor
    exposure: Tensor
    """B×2×1×1: the standardized mean and the log contrast, both 0 at the target statistics."""


def normalize_exposure(images: Tensor) -> NormalizedImages:
    """Scale each of `images` (B×C×H×W, 0 to 255) to the target mean and standard deviation."""
    x = images / _FULL_SCALE
    mean = x.mean((1, 2, 3), keepdim=True)
    x = x - mean
    contrast = ((x * x).mean((1, 2, 3), keepdim=True) + _NOISE_STD**2).sqrt() / _TARGET_STD
    exposure = torch.cat([(mean - _TARGET_MEAN) / _TARGET_STD, contrast.log()], 1)
    return NormalizedImages((x / contrast + _TARGET_MEAN) * _FULL_SCALE, exposure)


class ExposureEmbedding(nn.Module):
    """A learned offset for each of `levels`, computed from the exposure statistics.

    The uncertainty gates need these statistics to detect a degraded camera, and
    `normalize_exposure` removes them from the images.
    """

    def __init__(self, levels: list[FeatureLevel]) -> None:
        super().__init__()
        self.offsets = nn.ModuleList(make_conv(2, level.channels) for level in levels)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: list[Tensor], exposure: Tensor) -> list[Tensor]:
        """Add the embedding of `exposure` (2B×2×1×1) to each of `features` (2B×C×h×w)."""
        return [x + offset(exposure) for x, offset in zip(features, self.offsets, strict=True)]
