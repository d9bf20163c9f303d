"""CVAT's archives: images with context images, and annotations as "Segmentation mask 1.1"."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from rasod_ros.data.dataset import FramePaths, is_image_file
from rasod_ros.data.images import read_mask
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.compression import decompress_image
from rasod_ros.imaging.types import Image
from rasod_ros.offline.extraction.drafts import encode_png

_LABEL_MAP_NAME, _CLASS_DIRECTORY_NAME = "labelmap.txt", "SegmentationClass"
_LABEL_MAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nsalient:128,0,0::\n"
_MAX_MEMBER_BYTES = 64 * 2**20
# Index 255 means "void" in Pascal VOC.
_MAX_INSTANCE_INDEX = 254
# The Pascal VOC color map: the bits of an index go to R, G and B in turn, from the highest bit.
_VOC_COLORS = np.array(
    [
        [
            sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
            for channel in range(3)
        ]
        for index in range(_MAX_INSTANCE_INDEX + 1)
    ],
    np.uint8,
)


def write_image_archive(frames: Sequence[FramePaths], path: Path) -> None:
    """Write `frames` to `path` as CVAT task data: RGB images with thermal as context images."""
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for frame in frames:
            main_path, *context_paths = filter(None, (frame.rgb, frame.thermal))
            archive.write(main_path, frame.stem + main_path.suffix)
            for context_path in context_paths:
                directory = f"related_images/{frame.stem}_{main_path.suffix[1:]}"
                archive.write(context_path, f"{directory}/thermal{context_path.suffix}")


def write_annotation_archive(frames: Sequence[FramePaths], path: Path) -> None:
    """Write the masks of `frames` with the label `salient`, one instance per connected region."""
    mask_paths = {frame.stem: frame.mask for frame in frames if frame.mask}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_LABEL_MAP_NAME, _LABEL_MAP)
        stem_list = "".join(f"{stem}\n" for stem in mask_paths)
        archive.writestr("ImageSets/Segmentation/default.txt", stem_list)
        for stem, mask_path in mask_paths.items():
            class_indices = read_mask(mask_path).view(np.uint8)
            instance_indices = cv2.connectedComponents(class_indices)[1].clip(
                0, _MAX_INSTANCE_INDEX
            )
            for name, indices in (
                (_CLASS_DIRECTORY_NAME, class_indices),
                ("SegmentationObject", instance_indices),
            ):
                archive.writestr(f"{name}/{stem}.png", encode_png(_VOC_COLORS[indices]))


def iter_archive_masks(path: Path) -> Iterator[tuple[str, Image]]:
    """Yield the stem and the boolean mask of each image. Every label but `background` is salient.

    Raises:
        SourceError: `path` is corrupt, or is not in this format.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member.filename): member for member in archive.infolist()}
            if any(member.file_size > _MAX_MEMBER_BYTES for member in members.values()):
                raise ValueError("a member exceeds 64 MiB")
            mask_names = [
                name
                for name in members
                if _CLASS_DIRECTORY_NAME in name.parts and is_image_file(Path(name))
            ]
            if not mask_names:
                raise ValueError(f"it has no images in {_CLASS_DIRECTORY_NAME}/")
            label_maps = [members[name] for name in members if name.name == _LABEL_MAP_NAME]
            label_map = archive.read(label_maps[0]).decode("utf-8-sig") if label_maps else ""
            background_color = _parse_background_color(label_map)
            for name in mask_names:
                image = decompress_image(archive.read(members[name]))
                # A single channel holds label indices, and the background's is 0.
                yield (
                    name.stem,
                    image > 0 if image.ndim == 2 else (image != background_color).any(2),
                )
    except (zipfile.BadZipFile, zlib.error, RuntimeError, FrameError, ValueError) as error:
        raise SourceError(
            f'cannot read {path} ({error}); export it from CVAT as "Segmentation mask 1.1"'
        ) from None


def _parse_background_color(label_map: str) -> tuple[int, int, int]:
    for line in label_map.splitlines():
        label, _, fields = line.partition(":")
        if label.strip().lower() == "background":
            red, green, blue = map(int, fields.partition(":")[0].split(","))
            return red, green, blue
    return 0, 0, 0
