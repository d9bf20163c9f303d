"""The networks with which a run starts: the student, and the optional teacher."""

import msgspec

from rasod_ros.errors import SettingsError
from rasod_ros.network.rasod import RaSod
from rasod_ros.runtime.model_file import DEFAULT_MODEL_NAME, ModelFile
from rasod_ros.training.recipe import Recipe


def resolve_model_name(name: str) -> str:
    """Return `name`, a recipe's model, with `default` or an empty value resolved."""
    return DEFAULT_MODEL_NAME if name in ("", "default") else name


def load_named_network(name: str) -> RaSod:
    """Load a bundled model by name, or a checkpoint by path. Raises `ModelError` on failure."""
    return ModelFile(resolve_model_name(name)).checkpoint.network


def create_network(recipe: Recipe, *, load_weights: bool) -> RaSod:
    """Create the recipe's network, with its initial weights if `load_weights` is set.

    Raises:
        SettingsError: The architecture of `recipe.start_from` differs from `recipe.network`.
    """
    use_imagenet = load_weights and recipe.pretrained and not recipe.start_from
    network = RaSod(recipe.network, pretrained=use_imagenet)
    if load_weights and recipe.start_from:
        initial_network = load_named_network(recipe.start_from)
        stored = msgspec.structs.replace(initial_network.architecture, frozen=recipe.network.frozen)
        if stored != recipe.network:
            overrides = " ".join(
                f"--set network.{key}={msgspec.json.encode(getattr(stored, key)).decode()}"
                for key in find_changed_fields(stored, recipe.network)
            )
            raise SettingsError(
                f"start_from {recipe.start_from} differs from the recipe's network; add {overrides}"
            )
        network.load_state_dict(initial_network.state_dict())
    for name, parameter in network.named_parameters():
        if any(pattern in name for pattern in recipe.freeze):
            parameter.requires_grad_(False)
    return network


def find_changed_fields(first: msgspec.Struct, second: msgspec.Struct) -> list[str]:
    """Return the names of the fields that differ between `first` and `second`, of one type."""
    return [key for key in first.__struct_fields__ if getattr(first, key) != getattr(second, key)]
