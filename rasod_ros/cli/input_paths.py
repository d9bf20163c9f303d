"""The files that a command reads, which none of its outputs may replace."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import astuple

from rasod_ros.data.bag.files import METADATA_FILE_NAME
from rasod_ros.data.dataset import DatasetLayout, find_mask_directory, is_image_file
from rasod_ros.data.factory import list_bags
from rasod_ros.errors import ModelError, SourceError
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.model_file import ModelFile, get_engine_metadata_path

_FILE_OPTIONS = ("rgb", "thermal", "masks", "params_file", "compare", "points", "released")
# Maps are in the directory of `--predictions` or up to two levels below it.
_MAP_PATTERNS = ("*", "*/*", "*/*/*")


def iter_input_paths(args: Namespace, *parameter_sets: Parameters) -> Iterator[Path]:
    """Yield the files of the options in `args`, and those that `parameter_sets` name.

    A source is listed in full, regardless of the selection. An invalid one is skipped, because
    opening it reports the error.
    """
    for path in _get_option_paths(args, "source"):
        yield from _iter_source_files(path)
    for path in _get_option_paths(args, *_FILE_OPTIONS):
        yield from _list_images(path) if path.is_dir() else [path]
    for directory in _get_option_paths(args, "predictions"):
        for pattern in _MAP_PATTERNS:
            yield from filter(is_image_file, directory.glob(pattern))
    for parameters in parameter_sets:
        values = (value for value in astuple(parameters) if isinstance(value, str))
        yield from map(Path, filter(os.path.isfile, map(os.path.expanduser, values)))
        with suppress(ModelError):
            model_path = ModelFile(parameters.model).path
            yield from (model_path, get_engine_metadata_path(model_path))


def _get_option_paths(args: Namespace, *option_names: str) -> Iterator[Path]:
    for name in option_names:
        value = getattr(args, name, None)
        yield from map(Path, filter(None, value if isinstance(value, list) else [value]))


def _iter_source_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    with suppress(SourceError, OSError):
        bags = list_bags(path)
        for bag in bags:
            yield from (*bag.storage_paths, bag.path / METADATA_FILE_NAME)
        if not bags:
            yield from _list_images(find_mask_directory(path))
            layout = DatasetLayout.from_root(path)
            yield from (*_list_images(layout.rgb), *_list_images(layout.thermal))


def _list_images(directory: Path | None) -> list[Path]:
    return list(filter(is_image_file, directory.iterdir())) if directory else []
