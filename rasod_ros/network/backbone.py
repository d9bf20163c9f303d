"""A timm model split into its stem and four stages, the B_l of equation 1."""

from collections.abc import Callable
from typing import Any

import timm
import torch
from timm.layers import Format, Mlp
from torch import Tensor, nn

from rasod_ros.errors import ModelError
from rasod_ros.network.layers import FeatureLevel

_STAGE_STRIDES = [4, 8, 16, 32]
# The k that minimizes the error of hardswish(kx) / k against GELU(x), approximately, over the
# activations of a trained ConvNeXt.
_HARD_SWISH_SCALE = 1.8


class Backbone(nn.Module):
    """The feature extractor. `levels` describes the output of the stem and of each stage.

    Args:
        name: A timm model with stages at strides 4, 8, 16 and 32.
        pretrained: Whether to load ImageNet weights, which timm downloads on first use.

    Raises:
        ModelError: The model is unknown, has other stages, or cannot be downloaded.
    """

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        model = _create_timm_model(name, pretrained=pretrained)
        stage_infos = model.feature_info.get_dicts()[-4:]
        children = dict(model.named_children())
        strides = [info["reduction"] for info in stage_infos]
        stage_names = [info["module"].replace(".", "_") for info in stage_infos]
        if strides != _STAGE_STRIDES or list(children)[-4:] != stage_names:
            raise ModelError(f"backbone {name} lacks four stages; use a ResNet, ConvNeXt or Swin")
        modules = list(children.values())
        self.stem = nn.Sequential(*modules[:-4])
        self.stages = nn.ModuleList(modules[-4:])
        self.channels_last = model.output_fmt == Format.NHWC
        stem_convs = [module for module in self.stem.modules() if isinstance(module, nn.Conv2d)]
        self.levels = [
            FeatureLevel(stem_convs[-1].out_channels, 4),
            *(FeatureLevel(info["num_chs"], info["reduction"]) for info in stage_infos),
        ]

    def forward(
        self, x: Tensor, modulate_stage: Callable[[int, Tensor, Tensor], Tensor]
    ) -> list[Tensor]:
        """Return the B×C×h×w features of every level for the images `x` (B×3×H×W).

        `modulate_stage(stage_index, stage_input, stage_output)` returns the features that replace
        the stage's output.
        """
        features = [self._convert_to_nchw(self.stem(x))]
        for stage_index, stage in enumerate(self.stages):
            stage_input = features[-1]
            output = stage(stage_input.permute(0, 2, 3, 1) if self.channels_last else stage_input)
            features.append(modulate_stage(stage_index, stage_input, self._convert_to_nchw(output)))
        return features

    def _convert_to_nchw(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2) if self.channels_last else x


@torch.no_grad()
def replace_gelu_with_hard_swish(backbone: Backbone) -> None:
    """Modify each MLP of `backbone` in place, rescaling its weights to approximate the GELU."""
    for module in backbone.modules():
        if isinstance(module, Mlp):
            module.act = nn.Hardswish()
            module.fc1.weight *= _HARD_SWISH_SCALE
            module.fc1.bias *= _HARD_SWISH_SCALE
            module.fc2.weight /= _HARD_SWISH_SCALE


def _create_timm_model(name: str, *, pretrained: bool) -> Any:
    # By default, Swin accepts only the input size that it was trained at.
    options: dict[str, Any] = {"strict_img_size": False} if name.startswith("swin") else {}
    if not timm.is_model(name):
        raise ModelError(f"timm has no backbone named {name}; correct network.backbone")
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True, **options)
    except OSError as error:
        raise ModelError(
            f"cannot download the ImageNet weights of backbone {name} from huggingface.co "
            f"({type(error).__name__}); run once with network access, or set `pretrained: false`"
        ) from None
