"""The parameter sets that `rasod eval` compares."""

from argparse import Namespace
from pathlib import Path

import msgspec
import yaml

from rasod_ros.cli.options import load_node_parameters
from rasod_ros.errors import SettingsError
from rasod_ros.parameters import Parameters
from rasod_ros.utils.schema import parse_settings


def load_compared_parameters(args: Namespace, *, include_default: bool) -> dict[str, Parameters]:
    """Return the parameters of each `--model`, and of each `--compare` with it, by row name.

    Without either option, `include_default` selects between the configured model and none.

    Raises:
        SettingsError: A file, a name or a value is invalid.
    """
    parameter_sets = {}
    for model in args.model or ([None] if include_default or args.compare else []):
        overrides = {"model": "" if model == "default" else model}
        parameters = load_node_parameters(args, **overrides)
        name = parameters.model or "default"
        parameter_sets[name] = parameters
        for text in args.compare:
            if "=" in text and not Path(text).is_file():
                variant = _apply_assignments(parameters, text)
            else:
                file_args = Namespace(**vars(args) | {"params_file": Path(text)})
                variant = load_node_parameters(file_args, **overrides)
            parameter_sets[f"{name} with {text}"] = variant
    return parameter_sets


def _apply_assignments(parameters: Parameters, text: str) -> Parameters:
    values = msgspec.structs.asdict(parameters)
    try:
        for assignment in text.split(","):
            key, value = map(str.strip, assignment.replace(":=", "=").split("=", 1))
            values[key] = value if isinstance(values.get(key), str) else yaml.safe_load(value)
    except (ValueError, yaml.YAMLError):
        raise SettingsError(
            f"cannot apply --compare {text}; expected NAME=VALUE, such as mask_threshold=0.3"
        ) from None
    return parse_settings(Parameters, values, origin=f"--compare {text}")
