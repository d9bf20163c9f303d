"""The settings of a training run. `docs/training.md` describes each key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from msgspec import Meta
from msgspec.structs import replace

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.config import Architecture, expand_preset
from rasod_ros.parameters import InputSize
from rasod_ros.utils.resources import get_resource_path
from rasod_ros.utils.schema import Settings, make_unknown_name_error, parse_settings, read_yaml

Probability = Annotated[float, Meta(ge=0, le=1)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
InputSizeGroup = Annotated[tuple[InputSize, ...], Meta(min_length=1)]


class DatasetSettings(Settings, frozen=True):
    """One entry of `data`.

    Attributes:
        weight: The dataset's relative sampling frequency.
        holdout: The fraction of its frames reserved for validation.
        background: Its frames contain no objects, and receive people from the labeled pairs.
        params_file: The node's parameter file, whose thermal palette, crop and alignment apply.
    """

    path: str
    weight: PositiveFloat = 1.0
    holdout: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    background: bool = False
    params_file: str = ""


class AugmentationSettings(Settings, frozen=True):
    """The probability of each augmentation, except `crop`, the largest fraction removed."""

    flip: Probability = 0.5
    rotate: Probability = 0.2
    crop: Annotated[float, Meta(ge=0, le=0.8)] = 0.1
    orientation: Probability = 0.0
    aspect: Probability = 0.0
    shrink: Probability = 0.0
    paste: Probability = 0.0
    colour: Probability = 0.0
    empty: Probability = 0.0
    plain: Probability = 0.0
    narrow: Probability = 0.0
    misalign: Probability = 0.0
    rgb_fault: Probability = 0.0
    thermal_fault: Probability = 0.0


class LossSettings(Settings, frozen=True):
    """The weight of each loss term. The defaults are equation 14 of the paper."""

    bce: NonNegativeFloat = 1.0
    iou: NonNegativeFloat = 1.0
    streams: NonNegativeFloat = 1.0
    sum: NonNegativeFloat = 0.0
    edges: NonNegativeFloat = 0.0
    gates: NonNegativeFloat = 0.0
    consistency: NonNegativeFloat = 0.0
    features: NonNegativeFloat = 0.0


class OptimizerSettings(Settings, frozen=True):
    """AdamW with a cosine learning rate schedule. The defaults are the paper's.

    Attributes:
        rate: The peak learning rate.
        backbone_scale: The backbone's learning rate, as a multiple of `rate`.
        warmup: The fraction of the steps over which the learning rate rises.
        average: The decay of the exponential moving average (EMA) of the weights.
    """

    rate: PositiveFloat = 5e-5
    backbone_scale: NonNegativeFloat = 1.0
    weight_decay: NonNegativeFloat = 0.0
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    clip_norm: NonNegativeFloat = 0.0
    clip_value: NonNegativeFloat = 0.0
    average: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class Recipe(Settings, frozen=True):
    """All settings that determine the result of a training run."""

    data: Annotated[tuple[DatasetSettings, ...], Meta(min_length=1)]
    network: Architecture
    start_from: str = ""
    retain: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    teacher: str = ""
    pretrained: bool = True
    freeze: tuple[str, ...] = ()
    preprocessing: Preprocessing = Preprocessing()
    sizes: tuple[InputSize | InputSizeGroup, ...] = ()
    epochs: Annotated[int, Meta(ge=1)] = 100
    epoch_size: Annotated[int, Meta(ge=0)] = 0
    batch: Annotated[int, Meta(ge=2)] = 16
    augmentation: AugmentationSettings = AugmentationSettings()
    loss: LossSettings = LossSettings()
    optimiser: OptimizerSettings = OptimizerSettings()
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    check_alignment: bool = False
    export: bool = False

    def get_input_sizes(self, epoch: int) -> tuple[int, ...]:
        """Return the input sizes of `epoch`. The entries of `sizes` divide the epochs equally."""
        sizes = self.sizes or (self.preprocessing.size,)
        group = sizes[epoch * len(sizes) // self.epochs]
        return (group,) if isinstance(group, int) else group

    def get_input_size(self, epoch: int, step: int) -> int:
        """Return the input size for `step` of `epoch`. Steps cycle through the epoch's sizes."""
        input_sizes = self.get_input_sizes(epoch)
        return input_sizes[step % len(input_sizes)]


def load_recipe(
    name: str, *, data: Sequence[str] = (), overrides: Sequence[str] = (), params_file: str = ""
) -> Recipe:
    """Read a recipe.

    Args:
        name: The path of a YAML file, or the name of a bundled recipe.
        data: Dataset directories or bags that replace the recipe's.
        overrides: Assignments such as `optimiser.rate=1e-4`.
        params_file: The parameter file of each dataset that names none.

    Raises:
        SettingsError: The file is unreadable, or a key or value is invalid.
    """
    path = _resolve_recipe_path(name)
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise SettingsError(f"{path} is not a recipe: expected `key: value` lines")
    if data:
        values["data"] = [{"path": directory} for directory in data]
    for override in overrides:
        _apply_override(values, override)
    if not values.get("data"):
        raise SettingsError(f"{path} has no `data`; add --data DIRECTORY")
    if isinstance(network := values.get("network") or {}, dict):
        values["network"] = expand_preset(network)
    recipe = parse_settings(Recipe, values, origin=str(path))
    datasets = (
        replace(dataset, params_file=dataset.params_file or params_file) for dataset in recipe.data
    )
    return replace(recipe, data=tuple(datasets))


def _resolve_recipe_path(name: str) -> Path:
    if Path(name).is_file() or Path(name).suffix:
        return Path(name)
    paths = {path.stem: path for path in sorted(get_resource_path("config/recipes").glob("*.yaml"))}
    if name not in paths:
        raise make_unknown_name_error("recipe", name, paths)
    return paths[name]


def _apply_override(values: dict[str, Any], override: str) -> None:
    try:
        key, text = override.split("=", 1)
        *group_names, field_name = key.split(".")
        for group_name in group_names:
            values = values.setdefault(group_name, {})
        values[field_name] = yaml.safe_load(text)
    except (AttributeError, TypeError, ValueError, yaml.YAMLError):
        raise SettingsError(
            f"cannot apply --set {override}; expected KEY=VALUE, such as network.experts=2"
        ) from None
