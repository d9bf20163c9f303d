"""Discovery of the storage files that make up a bag."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from rasod_ros.data.dataset import get_natural_sort_key
from rasod_ros.errors import SettingsError
from rasod_ros.utils.schema import read_yaml

METADATA_FILE_NAME = "metadata.yaml"
_STORAGE_FILE_PATTERN = re.compile(
    r"(?P<stem>[^.].*?)(?:_(?P<index>\d+))?\.(?P<format>mcap|db3|bag)(\.zstd|\.active)?",
    re.IGNORECASE,
)
# Since Lyrical, rosbag2 names a file INDEX_STEM_YYYY_MM_DD-HH_MM_SS instead of STEM_INDEX.
_INDEX_FIRST_PATTERN = re.compile(r"(\d+)_(.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d(?=\.)")


@dataclass(frozen=True)
class BagFiles:
    """The location of one bag on disk."""

    path: Path
    """The bag's directory, or its file if it is a standalone one."""
    storage_paths: tuple[Path, ...]
    """In recording order."""
    read_errors: tuple[str, ...] = ()
    """One message for each missing file."""
    is_grouped_by_name: bool = False
    """Whether `storage_paths` was inferred from file names instead of from metadata."""

    @property
    def name(self) -> str:
        """The directory's name, or a standalone file's stem."""
        return self.path.resolve().name if self.path.is_dir() else self.path.stem


def get_storage_format(path: Path) -> str:
    """Return "mcap", "db3" or "bag" from the name of `path`, or "" for any other file."""
    match = _STORAGE_FILE_PATTERN.fullmatch(path.name)
    return match["format"].lower() if match else ""


def find_bags(path: Path) -> list[BagFiles]:
    """Return the bag that `path` is or belongs to, or the bags in that directory, if any."""
    if path.is_dir():
        direct_bags = _group_storage_files(path)
        if _read_declared_file_names(path):
            return direct_bags
        nested_bags = [
            bag
            for child in sorted(path.iterdir())
            if child.is_dir() and os.access(child, os.R_OK)
            for bag in _group_storage_files(child)
        ]
        if not nested_bags:
            return direct_bags
        storage_paths = [file for bag in direct_bags for file in bag.storage_paths]
        return [BagFiles(file, (file,)) for file in storage_paths] + nested_bags
    if path.name == METADATA_FILE_NAME:
        return _group_storage_files(path.parent)
    if not get_storage_format(path):
        return []
    if path.name in _read_declared_file_names(path.parent):
        return _group_storage_files(path.parent)
    return [BagFiles(path, (path,))]


def _group_storage_files(directory: Path) -> list[BagFiles]:
    """Group the files directly in `directory` into bags, by metadata or else by name."""
    paths = sorted(
        (path for path in directory.iterdir() if get_storage_format(path) and path.is_file()),
        key=lambda path: get_natural_sort_key(path.name),
    )
    # A recorder killed during compression leaves both files; the uncompressed one is complete.
    paths = [path for path in paths if path.suffix != ".zstd" or path.with_suffix("") not in paths]
    if names := [name.removesuffix(".zstd") for name in _read_declared_file_names(directory)]:
        paths_by_name = {path.name.removesuffix(".zstd"): path for path in paths}
        errors = tuple(f"{name} is missing" for name in names if name not in paths_by_name)
        declared_paths = tuple(paths_by_name[name] for name in names if name in paths_by_name)
        if declared_paths or not paths:
            return [BagFiles(directory, declared_paths, errors)]
    if not _is_single_recording(paths, directory):
        return [BagFiles(path, (path,)) for path in paths]
    if get_storage_format(paths[0]) == "bag":
        return [BagFiles(directory, tuple(paths), is_grouped_by_name=True)]
    error = f"{METADATA_FILE_NAME} is missing or corrupt, so the recording may be truncated"
    return [BagFiles(directory, tuple(paths), (error,), is_grouped_by_name=True)]


def _is_single_recording(paths: list[Path], directory: Path) -> bool:
    """Return whether `paths` share a stem and are indexed from 0, ignoring ROS 1's date suffix."""
    names = [_INDEX_FIRST_PATTERN.sub(r"\2_\1", path.name) for path in paths]
    matches = [match for name in names if (match := _STORAGE_FILE_PATTERN.fullmatch(name))]
    if len(matches) == 1 and matches[0]["stem"] == directory.resolve().name:
        return True
    indices = [int(match["index"] or -1) for match in matches]
    stems = {(re.sub(r"\d{4}(-\d\d){5}$", "", match["stem"]), match["format"]) for match in matches}
    return len(stems) == 1 and indices[0] == 0 and indices == sorted(set(indices))


def _read_declared_file_names(directory: Path) -> list[str]:
    """Return the storage files listed in metadata.yaml; empty if it is missing or invalid."""
    try:
        metadata = read_yaml(directory / METADATA_FILE_NAME)["rosbag2_bagfile_information"]
        return [Path(path).name for path in metadata["relative_file_paths"]]
    except (SettingsError, KeyError, TypeError):
        return []
