"""Protection of inputs and existing files from a command's output."""

import os
from collections.abc import Iterable
from pathlib import Path

from rasod_ros.errors import SettingsError


def check_output_files(
    output_paths: Iterable[Path | None], input_paths: Iterable[Path | None], *, overwrite: bool
) -> None:
    """Check, before any work, that a command can write each of `output_paths` without a loss.

    None is ignored in both iterables.

    Raises:
        SettingsError: An output is one of `input_paths`, collides with another output, is not a
            regular file, cannot be created, or exists while `overwrite` is False.
    """
    paths = [path for path in output_paths if path]
    check_inputs_preserved(paths, input_paths)
    real_paths = [Path(os.path.realpath(path)) for path in paths]
    for path, real_path in zip(paths, real_paths, strict=True):
        if sum(other.is_relative_to(real_path) for other in real_paths) > 1:
            raise SettingsError(f"{path} is used for two outputs; choose a name for each")
        if path.exists() and not path.is_file():
            raise SettingsError(f"{path} is a directory or a device; specify a regular file")
        parent = next(parent for parent in real_path.parents if parent.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise SettingsError(
                f"cannot write {path}: {parent} is not a writable directory; choose another path"
            )
        check_output_absent(path, overwrite=overwrite)


def check_output_absent(output_path: Path | None, *, overwrite: bool) -> None:
    """Raise `SettingsError` if `output_path` exists and `overwrite` is False. None is accepted."""
    if output_path is not None and output_path.exists() and not overwrite:
        raise SettingsError(f"{output_path} exists; choose another name, or add --overwrite")


def check_inputs_preserved(
    output_paths: Iterable[Path], input_paths: Iterable[Path | None]
) -> None:
    """Raise `SettingsError` if one of `output_paths` is, or contains, one of `input_paths`.

    Files are compared by inode, so links and other spellings match. `input_paths` is consumed only
    if an output exists.
    """
    outputs_by_inode = {_get_inode(path): path for path in output_paths if path.exists()}
    if not outputs_by_inode:
        return
    visited_paths: set[Path] = set()
    for input_path in input_paths:
        if input_path is None or not input_path.exists():
            continue
        real_path = input_path.resolve()
        for path in {real_path, *real_path.parents} - visited_paths:
            visited_paths.add(path)
            if output_path := outputs_by_inode.get(_get_inode(path)):
                relation = "is an input" if path == real_path else f"holds the input {input_path}"
                raise SettingsError(f"{output_path} {relation}; choose another output path")


def _get_inode(path: Path) -> tuple[int, int]:
    file_stat = path.stat()
    return file_stat.st_dev, file_stat.st_ino
