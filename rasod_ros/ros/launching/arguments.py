"""Launch arguments for the node's parameters.

Their names, types and descriptions come from config/rasod.yaml, which is generated from
`rasod_ros.parameters`. That module itself needs msgspec, so a launch file cannot import it.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from rasod_ros.errors import SettingsError
from rasod_ros.utils.resources import get_resource_path

_DEFAULTS_FILE = "config/rasod.yaml"
_LAUNCH_DEFAULTS_FILE = "config/launch.yaml"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# For each type of default: the parser, and the expected format for error messages.
_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    bool: (lambda text: _BOOLEANS[text.strip().lower()], "true or false"),
    int: (int, "an integer"),
    float: (float, "a number"),
    str: (str, "text"),
    list: (yaml.safe_load, "a list such as [1, 2]"),
}


def describe_parameters() -> dict[str, str]:
    """Return the `--show-args` description of each node parameter, with its launch default."""
    defaults = _read_defaults()
    text = get_resource_path(_DEFAULTS_FILE).read_text(encoding="utf-8")
    return {
        name: f"{' '.join(comment.replace('    # ', '').split())} Default: {defaults[name]!r}."
        for comment, name in re.findall(r"((?:    # .*\n)+)    (\w+):", text)
    }


def parse_argument(name: str, text: str, value_type: type) -> Any:
    """Convert launch argument `name` from `text` to `value_type`, or raise `SettingsError`."""
    parse_text, expected_format = _PARSERS[value_type]
    try:
        return parse_text(text)
    except (KeyError, ValueError, yaml.YAMLError):
        raise SettingsError(f"{name} must be {expected_format}, not '{text}'") from None


def collect_parameter_overrides(arguments: Mapping[str, str]) -> dict[str, Any]:
    """Return the parameter values that `arguments` set: the `camera` preset, then each by name.

    An empty argument sets nothing. Raises `SettingsError` for an unknown preset or a value of the
    wrong type; the node checks ranges and choices.
    """
    overrides = _read_camera_preset(arguments["camera"]) if arguments.get("camera") else {}
    for name, default in (_read_defaults() | {"use_sim_time": False}).items():
        if arguments.get(name):
            overrides[name] = parse_argument(name, arguments[name], type(default))
    return overrides


def list_parameter_files(params_file: str) -> list[Path]:
    """Return the launch defaults, then `params_file` unless it is empty.

    Raises `SettingsError` if `params_file` is missing, where launch_ros would only warn.
    """
    paths = [get_resource_path(_LAUNCH_DEFAULTS_FILE)]
    if params_file:
        paths.append(Path(params_file).expanduser())
        if not paths[-1].is_file():
            raise SettingsError(f"params_file {paths[-1]} does not exist")
    return paths


def describe_misspellings(argv: Iterable[str], valid_names: Collection[str]) -> list[str]:
    """Return a warning for each `name:=value` in `argv` that nearly matches one of `valid_names`.

    Other unknown names may belong to a launch file that includes ours.
    """
    names = (argument.partition(":=")[0] for argument in argv)
    return [
        f"argument '{name}' is unknown to rasod_ros; did you mean '{match}'?"
        for name in names
        if name not in valid_names
        for match in difflib.get_close_matches(name, valid_names, n=1, cutoff=0.85)
    ]


def _read_defaults() -> dict[str, Any]:
    node_defaults = _read_parameter_file(get_resource_path(_DEFAULTS_FILE))
    return node_defaults | _read_parameter_file(get_resource_path(_LAUNCH_DEFAULTS_FILE))


def _read_camera_preset(camera: str) -> dict[str, Any]:
    paths = {path.stem: path for path in sorted(get_resource_path("config/cameras").glob("*.yaml"))}
    if camera.lower() not in paths:
        raise SettingsError(f"unknown camera '{camera}'; use one of: {', '.join(paths)}")
    return _read_parameter_file(paths[camera.lower()])


def _read_parameter_file(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]
