"""The recent messages of the optional depth input, which is never waited for."""

from collections import deque
from typing import Any

import cv2

from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.depth import check_depth_image
from rasod_ros.imaging.types import Image, Size
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, Header, get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel, Status

DEPTH_TOPIC = "depth/image_raw"
MAX_DEPTH_OFFSET_SECONDS = 0.1
"""The largest difference between the stamps of a frame and of the depth image used for it."""
_MAX_MESSAGE_COUNT = 16
# A fault is reported after this many consecutive frames without usable depth.
_MIN_FAILURE_COUNT = 5


class DepthBuffer:
    """Holds undecoded Image or CompressedImage messages. One thread may add while another reads."""

    def __init__(self) -> None:
        self._messages: deque[tuple[int, Any]] = deque(maxlen=_MAX_MESSAGE_COUNT)
        self._failure_count = 0
        self._failure_message = self._frame_id_warning = ""

    def add_message(self, message: Any) -> None:
        """Store `message`, and discard the oldest if the buffer is full."""
        self._messages.append((get_stamp_ns(message), message))

    def find_depth(self, header: Header, frame_size: Size, geometry_warning: str) -> Image | None:
        """Decode the image nearest to the stamp of `header`; None if no usable image is near.

        `frame_size` is the RGB frame's. A nonempty `geometry_warning` says why that camera's model
        is unknown, in which case depth is of no use.
        """
        if not self._messages:
            return None
        try:
            if geometry_warning:
                raise FrameError(geometry_warning)
            depth = self._decode_nearest(header)
            check_depth_image(depth, frame_size)
        except (FrameError, cv2.error) as error:
            self._failure_count += 1
            self._failure_message = " ".join(str(error).split())
            return None
        self._failure_count = 0
        return depth

    def get_status(self) -> Status | None:
        """Return whether depth is in use; None if no message was ever added."""
        if not self._messages:
            return None
        if self._failure_count >= _MIN_FAILURE_COUNT:
            return Status(DiagnosticLevel.WARN, f"no 3D output: {self._failure_message}")
        return Status(DiagnosticLevel.OK, "received").add_warning(self._frame_id_warning)

    def _decode_nearest(self, header: Header) -> Image:
        # Of equal stamps, the latest message is used.
        stamp_ns, message = min(
            reversed(self._messages.copy()), key=lambda entry: abs(entry[0] - header.stamp_ns)
        )
        offset_seconds = abs(stamp_ns - header.stamp_ns) / NANOSECONDS_PER_SECOND
        if offset_seconds > MAX_DEPTH_OFFSET_SECONDS:
            raise FrameError(
                f"no depth image is within {MAX_DEPTH_OFFSET_SECONDS} s of the frame; "
                "check that the depth driver runs, and uses the RGB camera's clock"
            )
        self._frame_id_warning = ""
        if (frame_id := message.header.frame_id) not in ("", header.frame_id):
            self._frame_id_warning = (
                f"depth is in frame {frame_id!r} and RGB in {header.frame_id!r}; "
                "check that the depth topic is registered to RGB"
            )
        return decode_image_message(message)
