"""Discovery of an image dataset's directories, and matching of their files by stem."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from rasod_ros.data.file_names import check_no_vendor_format, has_role_tag, rename_to_match
from rasod_ros.data.images import IMAGE_SUFFIXES
from rasod_ros.errors import SourceError
from rasod_ros.imaging.types import CAMERAS

logger = logging.getLogger(__name__)

# A word of a directory's name determines its role. The first matching role takes precedence, so
# "thermal_images" is thermal.
_ROLE_KEYWORDS = {
    "mask": {"gt", "mask", "masks", "label", "labels", "groundtruth", "truth"},
    "thermal": {"t", "thermal", "ir", "infrared", "lwir", "tir"},
    "rgb": {"rgb", "vi", "vis", "visible", "color", "colour", "image", "images", "imgs"},
}
_MAX_NESTING_DEPTH = 2


@dataclass(frozen=True)
class FramePaths:
    """The image files of one frame. A path is None where the dataset has no such file."""

    stem: str
    rgb: Path | None
    thermal: Path | None
    mask: Path | None


@dataclass(frozen=True)
class DatasetLayout:
    """The directory of each role in a dataset, or None where the role is absent."""

    rgb: Path | None = None
    thermal: Path | None = None
    mask: Path | None = None

    @classmethod
    def from_root(cls, root: Path) -> "DatasetLayout":
        """Find the dataset at `root` or up to two levels below it, as archives often nest.

        Failing that, `root` itself may hold both cameras' images, tagged as in "0001_T".

        Raises:
            SourceError: `root` contains no dataset, or several.
        """
        if not root.is_dir():
            raise SourceError(f"{root} is not a directory")
        directories = [root]
        for _ in range(_MAX_NESTING_DEPTH + 1):
            datasets = [directory for directory in directories if is_dataset(directory)]
            if len(datasets) == 1:
                layout = cls(**_find_role_directories(datasets[0]))
                if layout.thermal is None:
                    check_no_vendor_format(sorted(datasets[0].glob("*/*")))
                return layout
            if datasets:
                raise SourceError(
                    f"{root} contains several datasets; specify one of: {_format_paths(datasets)}"
                )
            directories = [
                child for parent in directories for child in _list_subdirectories(parent)
            ]
        stems = [path.stem for path in root.iterdir() if is_image_file(path)]
        if all(any(has_role_tag(stem, camera) for stem in stems) for camera in CAMERAS):
            return cls(root, root)
        check_no_vendor_format(sorted([*root.glob("*"), *root.glob("*/*")]))
        raise SourceError(f"{root} has no RGB/ or T/ directory that contains images")

    def list_frames(self) -> list[FramePaths]:
        """List the frames in natural order. A file that a camera cannot match is logged.

        Raises:
            SourceError: A directory fails `index_images_by_stem`, or no stems match.
        """
        return self.match_files()[0]

    def match_files(self) -> tuple[list[FramePaths], list[str]]:
        """Return the result of `list_frames`, and a message for each type of unmatched file."""
        rgb, thermal, mask = self._index_files()
        stems = rgb.keys() & thermal.keys() if rgb and thermal else (rgb or thermal).keys()
        if not stems:
            raise SourceError(f"no file in {self.rgb} has the stem of a file in {self.thermal}")
        match_errors = []
        for paths_by_stem in (rgb, thermal, mask):
            if unmatched := [path for stem, path in paths_by_stem.items() if stem not in stems]:
                message = f"skipped files with no matching stem: {_format_paths(unmatched)}"
                logger.warning("%s", message)
                match_errors.append(message)
        if mask and (unlabeled_stems := stems - mask.keys()):
            match_errors.append(
                f"{self.mask} has no mask for {len(unlabeled_stems)} of {len(stems)} frames, "
                f"such as {min(unlabeled_stems)}"
            )
        frames = [
            FramePaths(stem, rgb.get(stem), thermal.get(stem), mask.get(stem))
            for stem in sorted(stems, key=get_natural_sort_key)
        ]
        return frames, match_errors

    def _index_files(self) -> tuple[dict[str, Path], dict[str, Path], dict[str, Path]]:
        """Return the RGB, thermal and mask files, keyed by the stem of the first camera's file."""
        rgb, thermal, mask = (
            index_images_by_stem(directory) if directory else {}
            for directory in (self.rgb, self.thermal, self.mask)
        )
        tagged_stems = {stem for stem in thermal if has_role_tag(stem, "thermal")}
        if tagged_stems and self.rgb == self.thermal:
            thermal = {stem: rgb.pop(stem) for stem in sorted(tagged_stems)}
        thermal = rename_to_match(thermal, "thermal", rgb, "rgb")
        mask = rename_to_match(mask, "mask", rgb or thermal, "rgb" if rgb else "thermal")
        return rgb, thermal, mask


def is_dataset(path: Path) -> bool:
    """Return whether `path` directly contains an RGB or a thermal image directory."""
    return path.is_dir() and bool(_find_role_directories(path).keys() - {"mask"})


def find_mask_directory(root: Path) -> Path | None:
    """Return the mask directory of the dataset at `root`, which may lack camera directories.

    Raises:
        SourceError: `root` contains neither masks nor exactly one dataset.
    """
    if root.is_dir() and (mask_directory := _find_role_directories(root).get("mask")):
        return mask_directory
    return DatasetLayout.from_root(root).mask


def index_images_by_stem(directory: Path) -> dict[str, Path]:
    """Map the NFC-normalized stem of each image in `directory` to its path.

    Raises:
        SourceError: `directory` is missing, has no images, or has two with the same stem.
    """
    if not directory.is_dir():
        raise SourceError(f"{directory} is not a directory")
    paths_by_stem: dict[str, Path] = {}
    for path in sorted(filter(is_image_file, directory.iterdir())):
        # macOS stores accented characters decomposed.
        stem = unicodedata.normalize("NFC", path.stem)
        if stem in paths_by_stem:
            raise SourceError(
                f"{paths_by_stem[stem]} and {path.name} have the same stem; remove one"
            )
        paths_by_stem[stem] = path
    if not paths_by_stem:
        check_no_vendor_format(sorted(directory.iterdir()))
        raise SourceError(f"{directory} has no images")
    return paths_by_stem


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a key that compares the digit runs of `name` numerically: "2" before "10"."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _find_role_directories(parent: Path) -> dict[str, Path]:
    directories: dict[str, Path] = {}
    for child in _list_subdirectories(parent):
        words = set(re.split(r"[\W_]+", child.name.lower()))
        role = next((role for role, keywords in _ROLE_KEYWORDS.items() if words & keywords), None)
        if role is None or not any(map(is_image_file, child.iterdir())):
            continue
        if role in directories:
            raise SourceError(
                f"both {directories[role]} and {child} are named as {role} directories; rename one"
            )
        directories[role] = child
    return directories


def _list_subdirectories(parent: Path) -> list[Path]:
    return sorted(
        path for path in parent.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
    )


def is_image_file(path: Path) -> bool:
    """Return whether `path` has the suffix of an image and is not hidden."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _format_paths(paths: list[Path], max_count: int = 10) -> str:
    suffix = f" and {len(paths) - max_count} more" if len(paths) > max_count else ""
    return ", ".join(map(str, paths[:max_count])) + suffix
