"""The architecture settings and their presets. This module does not import torch."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rasod_ros.utils.schema import Settings, make_unknown_name_error


class Architecture(Settings, frozen=True):
    """The `network` keys of a recipe. The defaults specify the paper's network."""

    backbone: Annotated[str, Meta(pattern=r"^[\w.]+$")] = "res2net50d.in1k"
    """A timm model with four stages: a ResNet, Res2Net, ConvNeXt or Swin. The pattern prevents a
    checkpoint from referring to a hub repository or a directory."""
    structure: Literal["paper", "released"] = "paper"
    """Whether the modules follow the paper's equations or the authors' released checkpoint."""
    frozen: bool = True
    """Whether training leaves the backbone's weights and batch-norm statistics unchanged."""
    experts: Annotated[int, Meta(ge=0, le=5)] = 3
    """Experts per stage (K of equation 2); 0 removes the expert bank (Tables 6 and 9)."""
    adapters: bool = True
    """Whether each stage has the per-modality adapters of equation 3 (Table 6)."""
    exchange: Literal["uncertainty", "plain", "none"] = "uncertainty"
    """The cross-modal exchange (equation 8): gated by uncertainty, ungated or omitted (Table 7)."""
    competition: Literal["pmc", "mdam"] = "pmc"
    """Modality weights per pixel (equations 10 and 11) or per image (ConTriNet, Table 10)."""
    width: Annotated[int, Meta(ge=16, le=256, multiple_of=8)] = 64
    """The channel count of every decoder state."""
    compact: bool = False
    """Whether to reduce latency with small decoder blocks, 1×1 fusion kernels and no stem level."""
    error_head: bool = False
    """Whether a fourth head predicts the per-pixel probability that the saliency is wrong."""
    detail_head: bool = False
    """Whether an additional head refines the saliency at twice the resolution of the others."""
    auto_gain: bool = False
    """Whether each image's brightness and contrast are normalized before the backbone."""
    hard_swish: bool = False
    """Whether hard swish, which is faster on a CPU, replaces GELU in the backbone's MLPs."""


_LITE = Architecture(
    backbone="convnext_atto.d2_in1k",
    frozen=False,
    width=32,
    compact=True,
    error_head=True,
    detail_head=True,
    auto_gain=True,
    hard_swish=True,
)
PRESETS = {
    "lite": _LITE,
    "base": msgspec.structs.replace(
        _LITE, backbone="convnext_tiny.in12k_ft_in1k", width=64, hard_swish=False
    ),
    "paper": Architecture(),
    "paper-swin": Architecture(backbone="swin_base_patch4_window12_384.ms_in22k_ft_in1k"),
    "released": Architecture(structure="released", frozen=False),
}


def expand_preset(values: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of the preset that `values` names, overridden by its other keys.

    `values` is the `network` section of a recipe; its `preset` key defaults to `lite`.

    Raises:
        SettingsError: The preset is unknown.
    """
    overrides = dict(values)
    name = str(overrides.pop("preset", "lite"))
    if name not in PRESETS:
        raise make_unknown_name_error("preset", name, PRESETS)
    return msgspec.structs.asdict(PRESETS[name]) | overrides
