"""Uncertainty-guided cross-modal refinement (section 3.3, equations 7 and 8), and its ablations."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from rasod_ros.network.layers import ConvNorm, make_conv


class Gates(NamedTuple):
    """The logits of each modality's uncertainty (U of equation 7), B×1×h×w."""

    rgb: Tensor
    thermal: Tensor


class ExchangeOutput(NamedTuple):
    """The refined states (D of equation 8), each B×C×h×w, and the gates if there are any."""

    rgb: Tensor
    thermal: Tensor
    gates: Gates | None


class UncertaintyExchange(nn.Module):
    """The paper's exchange. The modalities share the predictor φ and the transform T."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.predictor = make_conv(channels, 1, kernel_size)
        self.transform = _make_shared_transform(channels, kernel_size)

    def forward(self, rgb: Tensor, thermal: Tensor) -> ExchangeOutput:
        """Refine B×C×h×w `rgb` and `thermal` with each other, in proportion to uncertainty."""
        gates = Gates(self.predictor(rgb), self.predictor(thermal))
        return _apply_gates(rgb, thermal, self.transform(thermal), self.transform(rgb), gates)


class PlainExchange(nn.Module):
    """The ablation with the uncertainty fixed at 1 ("No-Unc." in Table 7)."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.transform = _make_shared_transform(channels, kernel_size)

    def forward(self, rgb: Tensor, thermal: Tensor) -> ExchangeOutput:
        """Add to each of the B×C×h×w states `rgb` and `thermal` the transform of the other."""
        return ExchangeOutput(rgb + self.transform(thermal), thermal + self.transform(rgb), None)


class NoExchange(nn.Module):
    """The ablation with independent streams ("w/o UGDD" in Table 7)."""

    def forward(self, rgb: Tensor, thermal: Tensor) -> ExchangeOutput:
        """Return `rgb` and `thermal` unchanged."""
        return ExchangeOutput(rgb, thermal, None)


class ReleasedExchange(nn.Module):
    """The exchange in the authors' checkpoint.

    The modalities share no weights, and a softplus on the logits keeps the uncertainty ≥ 0.5.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rgb_predictor = make_conv(channels, 1, 3)
        self.thermal_predictor = make_conv(channels, 1, 3)
        self.to_rgb = ConvNorm(channels, channels, 3)
        self.to_thermal = ConvNorm(channels, channels, 3)

    def forward(self, rgb: Tensor, thermal: Tensor) -> ExchangeOutput:
        """Refine B×C×h×w `rgb` and `thermal` with each other, in proportion to uncertainty."""
        gates = Gates(
            functional.softplus(self.rgb_predictor(rgb)),
            functional.softplus(self.thermal_predictor(thermal)),
        )
        return _apply_gates(rgb, thermal, self.to_rgb(thermal), self.to_thermal(rgb), gates)


def _make_shared_transform(channels: int, kernel_size: int) -> nn.Sequential:
    # Batch normalization is omitted because its running statistics would mix the modalities.
    return nn.Sequential(make_conv(channels, channels, kernel_size), nn.ReLU(inplace=True))


def _apply_gates(
    rgb: Tensor, thermal: Tensor, rgb_residual: Tensor, thermal_residual: Tensor, gates: Gates
) -> ExchangeOutput:
    """Add to each state its residual, weighted by the state's uncertainty (equation 8)."""
    return ExchangeOutput(
        rgb + gates.rgb.sigmoid() * rgb_residual,
        thermal + gates.thermal.sigmoid() * thermal_residual,
        gates,
    )
