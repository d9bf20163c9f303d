"""Schema validation: conversion of YAML files and dicts to typed settings."""

import difflib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from rasod_ros.errors import SettingsError
from rasod_ros.utils.files import read_bounded_file

# The metadata of a bag with thousands of topics and files stays below this.
_MAX_YAML_MEBIBYTES = 4


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base class of immutable settings that reject unknown keys."""


SettingsT = TypeVar("SettingsT", bound=Settings)


def parse_settings(settings_type: type[SettingsT], values: object, *, origin: str) -> SettingsT:
    """Validate `values` and convert them to `settings_type`.

    Raises:
        SettingsError: A key or value is invalid. The message starts with `origin`, which names
            the file or option that the values came from.
    """
    try:
        _check_names(inspect.type_info(settings_type), values, "")
        # Non-strict mode, because YAML parses 5e-5 as a string.
        return msgspec.convert(values, settings_type, strict=False)
    except (msgspec.ValidationError, SettingsError) as error:
        raise SettingsError(f"{origin}: {str(error).replace('`$.', '`')}") from None


def read_yaml(path: Path, parse_content: Callable[[bytes], Any] = yaml.safe_load) -> Any:
    """Apply `parse_content` to `path`. Raise `SettingsError` if it is unreadable or not YAML."""
    content = read_bounded_file(
        path, _MAX_YAML_MEBIBYTES, file_type="a YAML file", error_type=SettingsError
    )
    try:
        return parse_content(content)
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def make_unknown_name_error(
    category: str, name: object, valid_names: Collection[str]
) -> SettingsError:
    """Build the error "unknown `category` `name`", which suggests the closest of `valid_names`."""
    matches = difflib.get_close_matches(str(name), valid_names, n=1)
    hint = f"did you mean '{matches[0]}'?" if matches else f"use one of: {', '.join(valid_names)}"
    return SettingsError(f"unknown {category} '{name}'; {hint}")


def _check_names(type_info: inspect.Type, value: object, key_path: str) -> None:
    """Reject a misspelled key or literal with a suggestion, which msgspec's error lacks."""
    if isinstance(type_info, inspect.Metadata):
        _check_names(type_info.type, value, key_path)
    elif isinstance(type_info, inspect.LiteralType) and value not in type_info.values:
        raise make_unknown_name_error(key_path, value, [str(choice) for choice in type_info.values])
    elif isinstance(type_info, inspect.VarTupleType) and isinstance(value, list):
        for item in value:
            _check_names(type_info.item_type, item, key_path)
    elif isinstance(type_info, inspect.StructType) and isinstance(value, dict):
        prefix = f"{key_path}." if key_path else ""
        field_types = {prefix + field.name: field.type for field in type_info.fields}
        for key, item in value.items():
            name = f"{prefix}{key}"
            if name not in field_types:
                raise make_unknown_name_error("key", name, field_types)
            _check_names(field_types[name], item, name)
