"""The modality fusion module (MFM), which computes E_l of equation 9."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.layers import ConvNorm, make_conv, make_mlp


class _ModalityBranch(nn.Module):
    """The layers of one modality. `cue` predicts the logits that gate the other modality."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, *, use_projection: bool
    ) -> None:
        super().__init__()
        projection = [make_conv(in_channels, out_channels), nn.ReLU()] if use_projection else []
        self.reduce = nn.Sequential(*projection)
        self.cue = make_conv(out_channels, out_channels, kernel_size)
        self.refine = ConvNorm(out_channels, out_channels, kernel_size, bias=True)
        self.attention = make_mlp(out_channels, 4, out_channels)

    def forward(self, x: Tensor, cross_modal_logits: Tensor) -> Tensor:
        x = self.refine(x + x * cross_modal_logits.sigmoid())
        return x * self.attention(x).sigmoid()


class ModalityFusion(nn.Module):
    """Cross-modal gating and spatial attention over the encoder features of one level.

    `pool_size` is the ratio of the next finer level's resolution to that of this level, or 0 at
    the finest level.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, *, pool_size: int
    ) -> None:
        super().__init__()
        self.pool_size = pool_size
        use_projection = bool(pool_size) or in_channels != out_channels
        dimensions = (in_channels, out_channels, kernel_size)
        self.rgb = _ModalityBranch(*dimensions, use_projection=use_projection)
        self.thermal = _ModalityBranch(*dimensions, use_projection=use_projection)
        self.mask = make_conv(2, 1, 7 if kernel_size > 1 else 1, bias=False)
        self.merge = ConvNorm(2 * out_channels, out_channels, kernel_size, bias=True)
        self.carry = (
            ConvNorm(2 * out_channels, out_channels, kernel_size, bias=True) if pool_size else None
        )

    def forward(self, rgb: Tensor, thermal: Tensor, finer_fusion: Tensor | None) -> Tensor:
        """Fuse `rgb` and `thermal` (B×in_channels×h×w) into B×out_channels×h×w.

        `finer_fusion` is the output of the next finer level, or None at the finest level.
        """
        rgb, thermal = self.rgb.reduce(rgb), self.thermal.reduce(thermal)
        features = torch.cat(
            [self.rgb(rgb, self.thermal.cue(thermal)), self.thermal(thermal, self.rgb.cue(rgb))], 1
        )
        pooled = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        fused = self.merge(features) * self.mask(pooled).sigmoid()
        if self.carry is None or finer_fusion is None:
            return fused
        if self.pool_size > 1:
            finer_fusion = functional.max_pool2d(finer_fusion, self.pool_size)
        return self.carry(torch.cat([fused, finer_fusion], 1))
