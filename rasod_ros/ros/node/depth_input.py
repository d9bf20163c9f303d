"""The subscription to the optional depth topic."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from rasod_ros.ros.node.subscription import AdaptiveQosSubscription
from rasod_ros.sensors.depth_buffer import DEPTH_TOPIC


def subscribe_to_depth(node: Node, on_message: Callable[[Any], None]) -> AdaptiveQosSubscription:
    """Subscribe `node` to the raw depth topic, or else to its compressedDepth form."""
    compressed_topic = f"{node.resolve_topic_name(DEPTH_TOPIC)}/compressedDepth"
    return AdaptiveQosSubscription(
        node, [DEPTH_TOPIC, compressed_topic], [Image, CompressedImage], on_message
    )
