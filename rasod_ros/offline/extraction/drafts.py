"""The record of model-labelled masks, by which a corrected mask is told from a draft."""

import hashlib
from contextlib import suppress
from pathlib import Path

import cv2
import msgspec
import numpy as np

from rasod_ros.data.dataset import is_image_file
from rasod_ros.data.images import read_mask
from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import Camera, Image

DRAFTS_FILE_NAME = "drafts.jsonl"
RGB_DIRECTORY_NAME, THERMAL_DIRECTORY_NAME, MASK_DIRECTORY_NAME = "RGB", "T", "GT"
IMAGE_DIRECTORY_NAMES = (RGB_DIRECTORY_NAME, THERMAL_DIRECTORY_NAME, MASK_DIRECTORY_NAME)


class DraftRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One line of `drafts.jsonl`. The field names are stored."""

    stem: str
    label: str = "model-labelled"
    model: str
    mask_sha256: str
    """From `compute_mask_digest`. A mask with other pixels has been corrected."""
    source: str
    time: float
    """Seconds from the start of `source`."""
    uncertainty: float
    disagreement: float
    unreliable_cameras: tuple[Camera, ...] = ()
    """Those with a reliability below `reliability_warn`."""


def compute_mask_digest(mask: Image) -> str:
    """Return a hex digest of the pixels of the boolean `mask`, regardless of its file format."""
    return hashlib.sha256(str(mask.shape).encode() + np.packbits(mask).tobytes()).hexdigest()


def encode_png(image: Image) -> bytes:
    """Encode an RGB, gray or boolean `image`. True becomes 255."""
    if image.dtype == bool:
        image = image * np.uint8(255)
    return cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def read_draft_records(directory: Path) -> dict[str, DraftRecord]:
    """Return the valid records of the set in `directory` by stem; empty if it has none."""
    records = {}
    with suppress(FileNotFoundError), (directory / DRAFTS_FILE_NAME).open("rb") as file:
        for line in file:
            with suppress(ValueError, msgspec.DecodeError):
                record = msgspec.json.decode(line, type=DraftRecord)
                records[record.stem] = record
    return records


def find_corrected_masks(directory: Path) -> list[Path]:
    """Return the mask files of the set in `directory` that are not known to be drafts."""
    records = read_draft_records(directory)
    paths = sorted(filter(is_image_file, (directory / MASK_DIRECTORY_NAME).glob("*")))
    return [path for path in paths if not _is_draft(path, records.get(path.stem))]


def _is_draft(path: Path, record: DraftRecord | None) -> bool:
    with suppress(FrameError):
        return record is not None and record.mask_sha256 == compute_mask_digest(read_mask(path))
    return False
