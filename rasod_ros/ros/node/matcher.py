"""An adapter from message_filters' approximate-time synchronizer to the `Matcher` protocol."""

from dataclasses import dataclass

import message_filters
from rclpy.duration import Duration
from std_msgs.msg import Header as HeaderMessage

from rasod_ros.imaging.types import CAMERAS
from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.sensors.frames import CameraFrame, Header
from rasod_ros.sensors.matching import QUEUE_SIZE


@dataclass(frozen=True)
class _StampedFrame:
    """A frame with its offset-corrected stamp in `header`, which the synchronizer reads."""

    header: HeaderMessage
    frame: CameraFrame


class MessageFiltersMatcher:
    """Match frames with `message_filters.ApproximateTimeSynchronizer`."""

    def __init__(self) -> None:
        self.queue_size = QUEUE_SIZE
        self._filters = {camera: message_filters.SimpleFilter() for camera in CAMERAS}
        self._synchronizer = message_filters.ApproximateTimeSynchronizer(
            list(self._filters.values()), QUEUE_SIZE, slop=0.0
        )
        self._matches: list[_StampedFrame] = []
        self._synchronizer.registerCallback(lambda *pair: self._matches.extend(pair))

    def match_frame(self, frame: CameraFrame, stamp_ns: int, window_ns: int) -> CameraFrame | None:
        """Queue `frame`; return the other camera's frame within `window_ns` of `stamp_ns`."""
        self._synchronizer.queue_size = self.queue_size
        self._synchronizer.slop = Duration(nanoseconds=window_ns)
        header = MESSAGE_BUILDER.build_header(Header(stamp_ns, ""))
        self._filters[frame.camera].signalMessage(_StampedFrame(header, frame))
        matched_frame = next(
            (match.frame for match in self._matches if match.frame is not frame), None
        )
        self._matches.clear()
        return matched_frame
