"""Camera frames, frame pairs and their timestamps."""

from dataclasses import dataclass, replace
from typing import Any

from rasod_ros.imaging.types import Camera, Image, Size

NANOSECONDS_PER_SECOND = 1_000_000_000


def clamp_stamp_ns(stamp_ns: int) -> int:
    """Clamp `stamp_ns` to the non-negative range of a ROS header stamp."""
    return min(max(stamp_ns, 0), 2**31 * NANOSECONDS_PER_SECOND - 1)


def get_stamp_ns(message: Any) -> int:
    """Return `message.header.stamp` in nanoseconds, clamped to the valid range."""
    stamp = message.header.stamp
    return clamp_stamp_ns(int(stamp.sec) * NANOSECONDS_PER_SECOND + int(stamp.nanosec))


@dataclass(frozen=True)
class Header:
    """The fields of a `std_msgs/Header`, without a dependency on ROS."""

    stamp_ns: int
    frame_id: str


@dataclass(frozen=True, eq=False)
class CameraFrame:
    """One decoded and normalized image. Instances compare by identity."""

    camera: Camera
    sequence_number: int
    """The count of this camera's valid frames, starting at 1."""
    header: Header
    arrival_seconds: float
    """The time of reception, on the receiver's clock."""
    image: Image
    """uint8: H×W×3 for RGB, H×W for thermal."""
    is_stale: bool = False
    """Whether the camera was frozen or late, so that `image` does not show the present."""
    radiometric: Image | None = None
    """The raw value of each pixel of a thermal `image`, if the camera sends more than 8 bits."""
    kelvin_per_count: float = 0.0
    """The scale of `radiometric` if the frame layout defines it, and otherwise 0."""
    decoded_image: Image | None = None
    """The image before normalization, which has the camera's colors."""
    is_decoded: bool = True
    """If False, the message was only timed, and the images are those of an earlier frame."""


@dataclass(frozen=True)
class FramePair:
    """The input of one inference, from `FrameSynchronizer`. At least one frame is not None."""

    rgb: CameraFrame | None
    thermal: CameraFrame | None
    header: Header
    """The header of the output messages."""
    rgb_size: Size | None
    """The size of `rgb`, or else of the last RGB frame; None if none was received."""
    time_seconds: float
    """The time at which the pair was emitted, on the receiver's clock."""

    def without_stale_frame(self) -> "FramePair":
        """Return the pair without its stale frame, if the other frame is fresh."""
        if self.rgb is None or self.thermal is None or self.rgb.is_stale == self.thermal.is_stale:
            return self
        return replace(self, rgb=None) if self.rgb.is_stale else replace(self, thermal=None)
