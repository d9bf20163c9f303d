"""Selection of the `Source` implementation for the paths that a user passes."""

from pathlib import Path

from rasod_ros.data.bag.files import BagFiles, find_bags
from rasod_ros.data.bag.source import BagSource
from rasod_ros.data.dataset import DatasetLayout, FramePaths, index_images_by_stem, is_dataset
from rasod_ros.data.file_names import check_no_vendor_format
from rasod_ros.data.image_source import ImageSource
from rasod_ros.data.image_stacks import count_frames
from rasod_ros.data.images import IMAGE_SUFFIXES
from rasod_ros.data.source import FULL_SELECTION, NO_TOPIC, Source, SourceSelection
from rasod_ros.data.video_source import VideoSource
from rasod_ros.errors import SourceError
from rasod_ros.parameters import Parameters

_DEFAULT_PARAMETERS = Parameters()


def open_source(
    path: Path | None = None,
    *,
    rgb_path: Path | None = None,
    thermal_path: Path | None = None,
    mask_path: Path | None = None,
    selection: SourceSelection = FULL_SELECTION,
    parameters: Parameters = _DEFAULT_PARAMETERS,
    name: str = "",
) -> Source:
    """Open a bag, a dataset, or separate inputs for each camera.

    Args:
        path: A bag or a dataset directory. Excludes `rgb_path` and `thermal_path`.
        rgb_path: An image, a multi-frame image file, an image directory or a video.
        thermal_path: As `rgb_path`.
        mask_path: A directory of masks that replaces the source's own, or one image's mask.
        selection: The time range, stride and topics to read.
        parameters: The synchronization settings used when iterating over a bag.
        name: The source's label; by default derived from its path.

    Raises:
        SourceError: A path is missing or unreadable, or the arguments are inconsistent.
    """
    camera_paths = [camera_path for camera_path in (rgb_path, thermal_path) if camera_path]
    if (path is None) == (not camera_paths):
        raise SourceError("pass either a SOURCE (a directory or a bag), or --rgb and --thermal")
    _check_paths_exist(path, rgb_path, thermal_path, mask_path)
    check_no_vendor_format(filter(Path.is_file, [path] if path else camera_paths))
    if path is not None and (bag_files := find_single_bag(path)):
        return BagSource(bag_files, selection, parameters, mask_path, name)
    mask_topic = "" if selection.mask_topic == NO_TOPIC else selection.mask_topic
    if (
        topic := selection.rgb_topic
        or selection.thermal_topic
        or selection.depth_topic
        or mask_topic
    ):
        raise SourceError(
            f"topic '{topic}' was requested, but {path or camera_paths[0]} is not a bag; "
            "remove the topic option"
        )
    if path is not None:
        frame_paths, match_errors = _find_layout(path, mask_path).match_files()
        return ImageSource(name or path.resolve().name, frame_paths, selection, match_errors)
    image_paths = [
        camera_path
        for camera_path in camera_paths
        if camera_path.is_file()
        and camera_path.suffix.lower() in IMAGE_SUFFIXES
        and count_frames(camera_path) == 1
    ]
    if image_paths == camera_paths:
        stem = image_paths[0].stem
        if mask_path and mask_path.is_dir():
            mask_path = index_images_by_stem(mask_path).get(stem)
        frame_paths = [FramePaths(stem, rgb_path, thermal_path, mask_path)]
        return ImageSource(name or stem, frame_paths, selection)
    if image_paths:
        raise SourceError(
            f"{image_paths[0]} is a single image, so the other camera must be a single image too"
        )
    if all(camera_path.is_dir() for camera_path in camera_paths):
        frame_paths, match_errors = DatasetLayout(rgb_path, thermal_path, mask_path).match_files()
        return ImageSource(
            name or camera_paths[0].resolve().parent.name, frame_paths, selection, match_errors
        )
    return VideoSource(rgb_path, thermal_path, mask_path, selection, name)


def open_bag(
    path: Path,
    *,
    mask_path: Path | None = None,
    selection: SourceSelection = FULL_SELECTION,
    parameters: Parameters = _DEFAULT_PARAMETERS,
    name: str = "",
) -> BagSource:
    """Open `path` for a caller that needs its messages. The arguments are as in `open_source`.

    Raises:
        SourceError: `path` is not exactly one readable bag.
    """
    _check_paths_exist(path, mask_path)
    bag_files = find_single_bag(path)
    if bag_files is None:
        raise SourceError(f"{path} is not a bag; create one with `rasod convert`")
    return BagSource(bag_files, selection, parameters, mask_path, name)


def list_bags(path: Path) -> list[BagFiles]:
    """List the bags at or in `path`. An image dataset has none, even if it contains a bag."""
    return [] if not path.exists() or is_dataset(path) else find_bags(path)


def find_single_bag(path: Path) -> BagFiles | None:
    """Return the bag at or in `path`, or None. Raise `SourceError` if there are several."""
    bags = list_bags(path)
    if len(bags) > 1:
        raise SourceError(f"{path} contains {len(bags)} bags; specify one, such as {bags[0].path}")
    return bags[0] if bags else None


def _check_paths_exist(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if not path.exists():
            raise SourceError(f"{path} does not exist")


def _find_layout(root: Path, mask_directory: Path | None) -> DatasetLayout:
    if root.is_file():
        raise SourceError(f"{root} is not a bag; pass an image or a video as --rgb or --thermal")
    layout = DatasetLayout.from_root(root)
    return DatasetLayout(layout.rgb, layout.thermal, mask_directory or layout.mask)
