"""Playback of a bag's camera messages with their recorded timing, and of its time on /clock."""

import heapq
import time
from collections.abc import Iterator
from typing import Any

from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from rasod_ros.data.bag.image_messages import get_image_message_type, iter_image_messages
from rasod_ros.data.bag.messages import CAMERA_INFO_TYPE, COMPRESSED_IMAGE_TYPE, serialize_message
from rasod_ros.data.bag.source import BagSource
from rasod_ros.errors import RasodError
from rasod_ros.ros.messages import import_message_class
from rasod_ros.sensors.depth_buffer import DEPTH_TOPIC
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND
from rasod_ros.utils.concurrency import prefetch_items

# Wall-clock periods of /clock during playback and while paused.
_CLOCK_PERIOD_SECONDS = 0.01
_PAUSED_CLOCK_PERIOD_SECONDS = 0.05
# Delays for the subscriber to complete discovery, and for the node to process the last frame.
_DISCOVERY_DELAY_SECONDS = 0.5
_DRAIN_DELAY_SECONDS = 1.5
_QUEUE_DEPTH = 10


class BagPlayer:
    """Publish the cameras and depth of `bag` under the default names, and its masks on `mask`."""

    def __init__(self, node: Node, bag: BagSource) -> None:
        self._bag = bag
        self._clock_publisher = node.create_publisher(Clock, "/clock", _QUEUE_DEPTH)
        self._publishers: dict[tuple[str, str], Any] = {}

        def add_publisher(role: str, message_type: str, topic: str) -> Any:
            if message_type == COMPRESSED_IMAGE_TYPE:
                topic += "/compressedDepth" if role == "depth" else "/compressed"
            message_class = import_message_class(message_type)
            publisher = node.create_publisher(message_class, topic, _QUEUE_DEPTH)
            self._publishers[role, message_type] = publisher
            return publisher

        self._image_publishers = [
            add_publisher(camera, get_image_message_type(bag.reader, topic), f"{camera}/image_raw")
            for camera, topic in bag.camera_topics.items()
        ]
        for camera in bag.cameras:
            add_publisher(camera, CAMERA_INFO_TYPE, f"{camera}/camera_info")
        if bag.depth_topic:
            add_publisher("depth", get_image_message_type(bag.reader, bag.depth_topic), DEPTH_TOPIC)
        if bag.mask_topic:
            add_publisher("mask", get_image_message_type(bag.reader, bag.mask_topic), "mask")

    def wait_for_subscribers(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` for a subscriber per image topic, or raise `RasodError`.

        /clock is paused at the bag's start meanwhile, so that the node detects no outage.
        """
        deadline_seconds = time.monotonic() + timeout_seconds
        while not all(publisher.get_subscription_count() for publisher in self._image_publishers):
            if time.monotonic() > deadline_seconds:
                raise RasodError(
                    f"nothing subscribed to the cameras in {timeout_seconds:g} s (--wait); start "
                    "the node with use_sim_time:=true, or use replay.launch.py"
                )
            self._pause_clock(self._bag.start_ns, _PAUSED_CLOCK_PERIOD_SECONDS)
        self._pause_clock(self._bag.start_ns, _DISCOVERY_DELAY_SECONDS)

    def play_messages(self, speed: float = 1.0) -> Iterator[int]:
        """Publish each message at `speed` times real time, then yield its log time in nanoseconds.

        If reading is slower than `speed` requires, /clock slows down accordingly.
        """
        clock_ns, deadline_seconds = self._bag.start_ns, time.monotonic()
        max_step_ns = max(round(_CLOCK_PERIOD_SECONDS * speed * NANOSECONDS_PER_SECOND), 1)

        def advance_clock(target_ns: int) -> None:
            nonlocal clock_ns, deadline_seconds
            while clock_ns < target_ns:
                step_ns = min(max_step_ns, target_ns - clock_ns)
                clock_ns += step_ns
                deadline_seconds = max(
                    deadline_seconds + step_ns / speed / NANOSECONDS_PER_SECOND,
                    time.monotonic() - _CLOCK_PERIOD_SECONDS,
                )
                time.sleep(max(deadline_seconds - time.monotonic(), 0))
                self._publish_clock(clock_ns)

        for log_time_ns, role, message in prefetch_items(self._iter_messages()):
            advance_clock(log_time_ns)
            self._publishers[role, message.__msgtype__].publish(serialize_message(message))
            yield log_time_ns
        advance_clock(self._bag.end_ns)
        self._pause_clock(clock_ns, _DRAIN_DELAY_SECONDS)

    def _iter_messages(self) -> Iterator[tuple[int, str, Any]]:
        bag = self._bag
        mask_messages = (
            iter_image_messages(bag.reader, [bag.mask_topic], bag.start_ns, bag.stop_ns, {})
            if bag.mask_topic
            else ()
        )
        return heapq.merge(
            ((time_ns, "depth", message) for time_ns, message in bag.iter_depth_messages()),
            (
                (record.log_time_ns, record.camera, record.message)
                for record in bag.iter_camera_messages()
            ),
            ((record.log_time_ns, "mask", message) for record, message in mask_messages),
            key=lambda record: record[0],
        )

    def _pause_clock(self, clock_ns: int, duration_seconds: float) -> None:
        for _ in range(round(duration_seconds / _PAUSED_CLOCK_PERIOD_SECONDS)):
            self._publish_clock(clock_ns)
            time.sleep(_PAUSED_CLOCK_PERIOD_SECONDS)

    def _publish_clock(self, clock_ns: int) -> None:
        self._clock_publisher.publish(Clock(clock=Time(nanoseconds=clock_ns).to_msg()))
