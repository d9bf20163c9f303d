"""Images identified by stamp: masks and saliency maps, from a topic or a directory."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from rasod_ros.data.bag.image_messages import iter_image_messages
from rasod_ros.data.bag.messages import COMPRESSED_IMAGE_TYPE
from rasod_ros.data.bag.reader import MAX_TIME_NS, BagReader
from rasod_ros.data.dataset import index_images_by_stem
from rasod_ros.data.images import JPEG_SIGNATURE, read_image, read_mask
from rasod_ros.data.masks import binarize_mask
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.types import Image
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, get_stamp_ns

# The largest difference between a mask's stamp and its frame's: under half a period at 60 Hz.
_STAMP_TOLERANCE_NS = 8_000_000
_STAMP_PATTERN = re.compile(r"(?:.*[^\d._]|.*[^\d]_)?(\d+)(?:\.(\d+)|_(\d{9}))?")
_FRAME_INDEX_SUFFIX_PATTERN = re.compile(r"(?<=^\d{19})-\d+$")


@dataclass(frozen=True)
class StampedImage:
    """An image that is decoded on demand."""

    stamp_ns: int
    log_time_ns: int
    """When the recorder received it; equal to `stamp_ns` for a file."""
    read_image: Callable[[], Image]
    """Raises `FrameError` if the image is corrupt."""
    read_mask: Callable[[], Image]
    """As `read_image`, but returns a boolean mask."""


class StemGenerator:
    """Derives a unique file stem for each frame of one pass over a bag."""

    def __init__(self) -> None:
        self._max_stamp_ns, self._frame_count = -1, 0

    def make_stem(self, stamp_ns: int) -> str:
        """Format `stamp_ns` as 19 digits, plus the frame index if the stamp did not increase."""
        suffix = "" if stamp_ns > self._max_stamp_ns else f"-{self._frame_count}"
        self._max_stamp_ns = max(stamp_ns, self._max_stamp_ns)
        self._frame_count += 1
        return f"{stamp_ns:019d}{suffix}"


def iter_topic_images(
    reader: BagReader, topic: str, start_ns: int, stop_ns: int = MAX_TIME_NS
) -> Iterator[StampedImage]:
    """Yield the images of `topic` logged in [start_ns, stop_ns). A zero stamp uses the log time."""
    for record, message in iter_image_messages(reader, [topic], start_ns, stop_ns, {}):
        stamp_ns = get_stamp_ns(message) or record.log_time_ns
        decoders = partial(decode_image_message, message), partial(_decode_mask_message, message)
        yield StampedImage(stamp_ns, record.log_time_ns, *decoders)


def _decode_mask_message(message: Any) -> Image:
    is_compressed = message.__msgtype__ == COMPRESSED_IMAGE_TYPE
    is_jpeg = is_compressed and bytes(message.data[:2]) == JPEG_SIGNATURE
    return binarize_mask(decode_image_message(message), is_jpeg=is_jpeg)


def list_stamped_images(directory: Path) -> list[StampedImage]:
    """List the images in `directory`, sorted by the stamp that ends each file stem.

    A stamp is `nanoseconds`, `seconds.fraction` or `seconds_nanoseconds`.

    Raises:
        SourceError: `directory` has no images, or a stem has no stamp.
    """
    images = []
    for stem, path in index_images_by_stem(directory).items():
        match = _STAMP_PATTERN.fullmatch(_FRAME_INDEX_SUFFIX_PATTERN.sub("", stem))
        if match is None:
            raise SourceError(
                f"{path} is not named for a stamp; name it as `rasod predict` names that frame"
            )
        if fraction := match[2] or match[3]:
            stamp_ns = int(Decimal(f"{match[1]}.{fraction}") * NANOSECONDS_PER_SECOND)
        else:
            stamp_ns = int(match[1])
        images.append(
            StampedImage(stamp_ns, stamp_ns, partial(read_image, path), partial(read_mask, path))
        )
    return sorted(images, key=lambda image: image.stamp_ns)


class MaskMatcher:
    """Matches frames to masks in one forward pass, in constant memory.

    Args:
        masks: In recording order, with any delay relative to their frames.
        report_error: Receives a message for each mask that cannot be decoded.
    """

    def __init__(self, masks: Iterable[StampedImage], report_error: Callable[[str], None]) -> None:
        self._masks, self._report_error = iter(masks), report_error
        self._next_mask = next(self._masks, None)
        self._consumed_stamp_ns = -1

    def match_mask(self, stamp_ns: int, log_time_ns: int) -> Image | None:
        """Return the boolean mask nearest to `stamp_ns` and within 8 ms of it, or None.

        Call this in frame order. `log_time_ns` is when the frame was recorded, and replaces a
        `stamp_ns` of 0.
        """
        nearest = self._advance_to_nearest(stamp_ns or log_time_ns, log_time_ns)
        try:
            return None if nearest is None else nearest.read_mask()
        except FrameError as error:
            self._report_error(f"a mask was skipped: {error}")
            return None

    def _advance_to_nearest(self, stamp_ns: int, log_time_ns: int) -> StampedImage | None:
        nearest, min_offset_ns = None, _STAMP_TOLERANCE_NS
        while (mask := self._next_mask) and mask.stamp_ns <= stamp_ns + _STAMP_TOLERANCE_NS:
            # In a looped recording, the mask stamps have restarted but the frame stamps have not.
            if (
                mask.stamp_ns < self._consumed_stamp_ns <= stamp_ns
                and mask.log_time_ns > log_time_ns
            ):
                break
            if (offset_ns := abs(mask.stamp_ns - stamp_ns)) <= min_offset_ns:
                nearest, min_offset_ns = mask, offset_ns
            elif nearest is not None:
                break
            self._consumed_stamp_ns, self._next_mask = mask.stamp_ns, next(self._masks, None)
        return nearest
