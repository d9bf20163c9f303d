"""The reference for `rasod bench`: an rclpy node that moves the node's bytes and computes nothing.

It takes both cameras' serialized images, and publishes two black maps of the RGB image's size.
"""

import contextlib
from functools import cache, partial

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image as ImageMessage

from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.ros.context import open_ros_context
from rasod_ros.ros.serialized_images import SERIALIZING_BUILDER, view_serialized_message
from rasod_ros.sensors.frames import Header

MAP_TOPICS = ("saliency", "saliency/uncertainty")
_QUEUE_DEPTH = 5
# The CDR encapsulation header and the stamp.
_STAMP_END_BYTES = 12


@cache
def _serialize_map_without_stamp(width: int, height: int) -> bytes:
    black_map = np.zeros((height, width), np.uint8)
    return bytes(SERIALIZING_BUILDER.build_image(black_map, Header(0, "rgb"))[_STAMP_END_BYTES:])


def spin_echo_node() -> None:
    """Publish an output for each pair of images with equal stamps, until `KeyboardInterrupt`."""
    node = rclpy.create_node("echo")
    publishers = [node.create_publisher(ImageMessage, topic, _QUEUE_DEPTH) for topic in MAP_TOPICS]
    last_messages = dict.fromkeys(CAMERAS, b"")

    def on_image(camera: Camera, serialized_message: bytes) -> None:
        last_messages[camera] = serialized_message
        stamp = serialized_message[:_STAMP_END_BYTES]
        if all(message.startswith(stamp) for message in last_messages.values()):
            rgb = view_serialized_message(last_messages["rgb"], "sensor_msgs/msg/Image")
            serialized_map = stamp + _serialize_map_without_stamp(rgb.width, rgb.height)
            for publisher in publishers:
                publisher.publish(serialized_map)

    for camera in CAMERAS:
        callback = partial(on_image, camera)
        node.create_subscription(
            ImageMessage, f"{camera}/image_raw", callback, _QUEUE_DEPTH, raw=True
        )
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while True:
            executor.spin_once(timeout_sec=0.5)
    finally:
        executor.shutdown()
        node.destroy_node()


if __name__ == "__main__":
    with open_ros_context(), contextlib.suppress(KeyboardInterrupt):
        spin_echo_node()
