"""Greedy timestamp matching for two cameras, as in message_filters' approximate-time policy."""

from typing import Protocol

from rasod_ros.imaging.types import CAMERAS, Camera, get_other_camera
from rasod_ros.sensors.frames import CameraFrame

QUEUE_SIZE = 12


class Matcher(Protocol):
    """Matches the frames of two cameras by timestamp."""

    queue_size: int
    """The number of frames queued per camera. It can be changed between calls."""

    def match_frame(self, frame: CameraFrame, stamp_ns: int, window_ns: int) -> CameraFrame | None:
        """Dequeue and return the other camera's frame that is nearest to `stamp_ns`.

        If none is less than `window_ns` away, queue `frame` under `stamp_ns` and return None.
        """
        ...


class GreedyMatcher:
    """A `Matcher` that queues the `queue_size` highest stamps of each camera."""

    def __init__(self, queue_size: int = QUEUE_SIZE) -> None:
        self.queue_size = queue_size
        self._queues: dict[Camera, dict[int, CameraFrame]] = {camera: {} for camera in CAMERAS}

    def match_frame(self, frame: CameraFrame, stamp_ns: int, window_ns: int) -> CameraFrame | None:
        """Return the nearest queued frame within `window_ns` of `stamp_ns`, or queue `frame`."""
        queue = self._queues[frame.camera]
        other_queue = self._queues[get_other_camera(frame.camera)]
        queue[stamp_ns] = frame
        while len(queue) > self.queue_size:
            del queue[min(queue)]
        nearest_ns = min(other_queue, key=lambda queued_ns: abs(queued_ns - stamp_ns), default=None)
        if nearest_ns is None or abs(nearest_ns - stamp_ns) >= window_ns or stamp_ns not in queue:
            return None
        del queue[stamp_ns]
        return other_queue.pop(nearest_ns)
