"""The complete network (section 3.1) and its prediction heads (equations 12 and 13)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.auto_gain import ExposureEmbedding, normalize_exposure
from rasod_ros.network.backbone import replace_gelu_with_hard_swish
from rasod_ros.network.config import Architecture
from rasod_ros.network.decoder import Decoder, Streams
from rasod_ros.network.encoder import ConditionedEncoder
from rasod_ros.network.exchange import Gates
from rasod_ros.network.layers import make_conv, make_mlp, upsample_bilinear
from rasod_ros.network.released_encoder import ReleasedEncoder

HEAD_STRIDE = 4
_IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Prediction(NamedTuple):
    """The outputs of `RaSod`. Each map is B×1×H/4×W/4 unless stated otherwise."""

    streams: Streams
    """The saliency logits of each stream's head."""
    gates: list[Gates]
    """The uncertainty logits of each decoder level at its resolution, coarsest first."""
    rgb_weight: Tensor
    """The weight of RGB in the modality competition, from 0 to 1."""
    error: Tensor | None
    """The logit of the probability that the saliency is wrong, or None without `error_head`."""
    detail: Tensor | None = None
    """A B×1×H/2×W/2 residual for the logits, or None without `detail_head`."""

    @property
    def logits(self) -> Tensor:
        """The sum of `streams` (equation 13), upsampled and added to `detail` if there is one."""
        summed_logits = self.streams.rgb + self.streams.thermal + self.streams.fusion
        if self.detail is None:
            return summed_logits
        return upsample_bilinear(summed_logits, 2, align_corners=False) + self.detail


class ErrorHead(nn.Module):
    """Predicts per-pixel errors from the fusion state and the streams' confidence and agreement.

    The inputs are detached, so that the error loss cannot degrade the saliency prediction.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.state = make_conv(in_channels, 12)
        self.judge = make_mlp(16, 16, 1, 3)

    def forward(self, fusion_state: Tensor, stream_logits: Streams) -> Tensor:
        """Return error logits (B×1×h×w) for `fusion_state` (B×C×h×w) and `stream_logits`."""
        logits = torch.cat(stream_logits, 1).detach()
        margin = logits.sum(1, keepdim=True).abs() / 4
        features = torch.cat([self.state(fusion_state.detach()), logits.sigmoid(), margin], 1)
        return self.judge(features) - margin


class RaSod(nn.Module):
    """The RA-SOD network, constructed in training mode.

    Args:
        architecture: The modules to construct.
        pretrained: Whether the backbone loads ImageNet weights, which timm downloads on first use.

    Raises:
        ModelError: The backbone is unknown or unsupported, or cannot be downloaded.
        SettingsError: The fields of `architecture` are incompatible.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        is_released = architecture.structure == "released"
        encoder_type = ReleasedEncoder if is_released else ConditionedEncoder
        self.encoder = encoder_type(architecture, pretrained=pretrained)
        levels, channels = self.encoder.levels, architecture.width
        self.decoder = Decoder(architecture, levels)
        self.heads = nn.ModuleList(make_conv(channels, 1) for _ in Streams._fields)
        self.error_head = ErrorHead(channels) if architecture.error_head else None
        self.detail_head = make_conv(channels, 4, 3) if architecture.detail_head else None
        self.exposure_cue = ExposureEmbedding(levels) if architecture.auto_gain else None
        if architecture.hard_swish:
            replace_gelu_with_hard_swish(self.encoder.backbone)
        for name, values in _IMAGENET_STATISTICS.items():
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)
        self.encoder.backbone.requires_grad_(not architecture.frozen)
        self.train()

    def train(self, mode: bool = True) -> "RaSod":
        """Set the training `mode`. A frozen backbone always remains in evaluation mode."""
        super().train(mode)
        if self.architecture.frozen:
            self.encoder.backbone.eval()
        return self

    def forward(self, rgb: Tensor, thermal: Tensor) -> Prediction:
        """Predict saliency for `rgb` (B×3×H×W) and `thermal` (B×1×H×W), both from 0 to 255."""
        states, gates, rgb_weight = self.decoder(self._extract_features(rgb, thermal))
        stream_logits = Streams(*(head(x) for head, x in zip(self.heads, states, strict=True)))
        error_logits = detail = None
        if self.error_head is not None:
            error_logits = self.error_head(states.fusion, stream_logits)
        if self.detail_head is not None:
            detail = functional.pixel_shuffle(self.detail_head(states.fusion), 2)
        return Prediction(stream_logits, gates, rgb_weight, error_logits, detail)

    def upsample_logits(self, logits: Tensor, input_size: int) -> Tensor:
        """Upsample a head's `logits` to a width of `input_size` pixels, a multiple of its own."""
        scale_factor = input_size // int(logits.shape[-1])
        return upsample_bilinear(logits, scale_factor, align_corners=self.decoder.align_corners)

    def _extract_features(self, rgb: Tensor, thermal: Tensor) -> list[Tensor]:
        if self.exposure_cue is None:
            return self.encoder((rgb - self.mean) / self.std, thermal / 255)
        rgb, rgb_exposure = normalize_exposure(rgb)
        thermal, thermal_exposure = normalize_exposure(thermal)
        features = self.encoder((rgb - self.mean) / self.std, thermal / 255)
        return self.exposure_cue(features, torch.cat([rgb_exposure, thermal_exposure]))
