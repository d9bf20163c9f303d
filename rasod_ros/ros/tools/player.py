"""Publication of a source's frames on the camera topics."""

import time
from collections.abc import Iterable, Iterator
from functools import cache

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage

from rasod_ros.data.source import Source, SourceFrame
from rasod_ros.imaging.types import CAMERAS
from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.ros.serialized_images import SERIALIZING_BUILDER
from rasod_ros.sensors.frames import Header

_QUEUE_DEPTH = 5


class SourcePlayer:
    """Publish frames from `node` under the default camera topic names.

    `best_effort` selects the image publishers' reliability policy.
    """

    def __init__(self, node: Node, *, best_effort: bool = False) -> None:
        reliability = ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=reliability)
        self.publishers = {
            camera: node.create_publisher(ImageMessage, f"{camera}/image_raw", qos)
            for camera in CAMERAS
        }
        # Created lazily: an idle volatile publisher would make the node's subscription volatile,
        # and the node would then miss another publisher's latched message.
        self._get_camera_info_publisher = cache(
            lambda camera: node.create_publisher(CameraInfo, f"{camera}/camera_info", _QUEUE_DEPTH)
        )

    @property
    def has_subscribers(self) -> bool:
        """Whether both image topics have a subscriber."""
        return all(publisher.get_subscription_count() for publisher in self.publishers.values())

    def publish_frame(self, frame: SourceFrame, stamp_ns: int) -> None:
        """Publish the CameraInfo messages and then the images of `frame`, all with `stamp_ns`."""
        for camera, serialized_info in frame.serialized_camera_infos.items():
            camera_info = deserialize_message(serialized_info, CameraInfo)
            camera_info.header = MESSAGE_BUILDER.build_header(Header(stamp_ns, camera))
            self._get_camera_info_publisher(camera).publish(camera_info)
        for camera, publisher in self.publishers.items():
            if (image := getattr(frame, camera)) is not None:
                publisher.publish(SERIALIZING_BUILDER.build_image(image, Header(stamp_ns, camera)))


def repeat_source(source: Source) -> Iterator[SourceFrame]:
    """Yield the frames of `source` indefinitely. Stops if a pass yields no frame."""
    while True:
        frame = None
        for frame in source:
            yield frame
        if frame is None:
            return


def limit_rate(frames: Iterable[SourceFrame], rate_hz: float) -> Iterator[SourceFrame]:
    """Yield `frames` at `rate_hz` at most. A delay is not compensated by a burst."""
    deadline_seconds = 0.0
    for frame in frames:
        now_seconds = time.monotonic()
        deadline_seconds = max(deadline_seconds + 1 / rate_hz, now_seconds)
        time.sleep(deadline_seconds - now_seconds)
        yield frame
