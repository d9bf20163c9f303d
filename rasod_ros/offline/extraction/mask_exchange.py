"""The `rasod masks` workflows: export of a training set to CVAT, and import of its corrections."""

import logging
from pathlib import Path

from rasod_ros.data.dataset import DatasetLayout, FramePaths
from rasod_ros.data.images import read_image, read_mask
from rasod_ros.errors import SettingsError, SourceError
from rasod_ros.offline.extraction.cvat import (
    iter_archive_masks,
    write_annotation_archive,
    write_image_archive,
)
from rasod_ros.offline.extraction.drafts import (
    MASK_DIRECTORY_NAME,
    compute_mask_digest,
    encode_png,
    read_draft_records,
)
from rasod_ros.utils.directories import lock_directory
from rasod_ros.utils.files import atomic_write
from rasod_ros.utils.output_paths import check_output_files

logger = logging.getLogger(__name__)

_BACKUP_DIRECTORY_NAME = "replaced"


def export_masks(directory: Path, output_directory: Path, *, overwrite: bool) -> None:
    """Write `images.zip` and `annotations.zip` for the dataset in `directory`.

    Raises:
        SourceError: `directory` is not a dataset.
        SettingsError: An archive exists, and `overwrite` is False.
    """
    frames = DatasetLayout.from_root(directory).list_frames()
    writers = {
        output_directory / "images.zip": write_image_archive,
        output_directory / "annotations.zip": write_annotation_archive,
    }
    check_output_files(writers, (), overwrite=overwrite)
    for path, write_archive in writers.items():
        with atomic_write(path) as temporary_path:
            write_archive(frames, temporary_path)
        print(f"Wrote {path}")


def import_masks(directory: Path, archive_path: Path, *, overwrite: bool) -> None:
    """Replace the drafts in `directory` with the masks that differ in `archive_path`.

    With `overwrite`, masks that were corrected before are replaced too, and are moved to
    `replaced/`. Nothing changes if an error is raised.

    Raises:
        SourceError: The archive is unreadable, or does not belong to this dataset.
        SettingsError: `directory` is locked, or a corrected mask differs and `overwrite` is False.
    """
    layout = DatasetLayout.from_root(directory)
    frames = {frame.stem: frame for frame in layout.list_frames()}
    camera_directory = layout.rgb or layout.thermal
    assert camera_directory is not None
    directory = camera_directory.parent
    with lock_directory(directory):
        new_masks, backup_paths = _find_changes(directory, frames, archive_path)
        if backup_paths and not overwrite:
            raise SettingsError(
                f"{len(backup_paths)} mask(s) were corrected and differ from {archive_path}, "
                f"such as {next(iter(backup_paths))}; --overwrite moves them to "
                f"{directory / _BACKUP_DIRECTORY_NAME}"
            )
        for path, backup_path in backup_paths.items():
            with atomic_write(backup_path) as temporary_path:
                temporary_path.write_bytes(path.read_bytes())
        for stem, content in new_masks.items():
            path = (layout.mask or directory / MASK_DIRECTORY_NAME) / f"{stem}.png"
            with atomic_write(path) as temporary_path:
                temporary_path.write_bytes(content)
            if (previous_path := frames[stem].mask) and not previous_path.samefile(path):
                previous_path.unlink()
    print(f"Imported {len(new_masks)} corrected masks into {directory}")


def _find_changes(
    directory: Path, frames: dict[str, FramePaths], archive_path: Path
) -> tuple[dict[str, bytes], dict[Path, Path]]:
    """Return the new PNG files by stem, and the backup path of each correction they replace."""
    records = read_draft_records(directory)
    new_masks, backup_paths, unmatched_stems, match_count = {}, {}, [], 0
    for stem, mask in iter_archive_masks(archive_path):
        if (frame := frames.get(stem)) is None:
            unmatched_stems.append(stem)
            continue
        match_count += 1
        image_path = next(filter(None, (frame.rgb, frame.thermal)))
        if mask.shape != read_image(image_path).shape[:2]:
            raise SourceError(
                f"the mask of {image_path} is {mask.shape[1]}x{mask.shape[0]} in {archive_path}, "
                "unlike that image; annotate the images at their own size"
            )
        draft_digest = records[stem].mask_sha256 if stem in records else None
        current_digest = frame.mask and compute_mask_digest(read_mask(frame.mask))
        if compute_mask_digest(mask) in (draft_digest, current_digest):
            continue
        new_masks[stem] = encode_png(mask)
        if frame.mask and current_digest != draft_digest:
            backup_name = f"{stem}-{current_digest!s:.8}{frame.mask.suffix}"
            backup_paths[frame.mask] = directory / _BACKUP_DIRECTORY_NAME / backup_name
    if not match_count:
        raise SourceError(f"no mask in {archive_path} is named as a frame of {directory}")
    if unmatched_stems:
        logger.warning(
            "skipped %d mask(s) without a frame, such as %s",
            len(unmatched_stems),
            unmatched_stems[0],
        )
    return new_masks, backup_paths
