"""The node's output publishers. A message is built only if its topic has a subscriber."""

from collections import defaultdict
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo

from rasod_ros.pipeline.frame_pipeline import FrameOutput, FramePipeline
from rasod_ros.pipeline.output_messages import iter_output_messages
from rasod_ros.pipeline.topics import (
    CAMERA_INFO_TOPIC,
    COMPRESSED_SUFFIX,
    MARKERS_TOPIC,
    get_output_message_types,
)
from rasod_ros.ros.messages import import_message_class
from rasod_ros.ros.node.events import PublisherEventCallbacks
from rasod_ros.ros.serialized_images import SERIALIZING_BUILDER

_QOS_OVERRIDING_OPTIONS = QoSOverridingOptions(
    (
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
    )
)
_QUEUE_DEPTH = 5
# Maps each alias to the output that it duplicates. image_transport reads an image's CameraInfo
# from the sibling topic `camera_info`. For `saliency` that sibling is outside the node's topics
# and may be a driver's, so the map is also published one level down.
_TOPIC_ALIASES = {
    "saliency/image": "saliency",
    "saliency/image/compressed": "saliency/compressed",
    "saliency/uncertainty/camera_info": CAMERA_INFO_TOPIC,
}


class OutputPublishers:
    """Create the output publishers on `node`; `detections` adds those of vision_msgs.

    `rgb_camera_info` is the last CameraInfo of the RGB camera, and is set by the caller.
    """

    def __init__(self, node: Node, *, detections: bool) -> None:
        self._node = node
        self.rgb_camera_info: CameraInfo | None = None
        message_types = get_output_message_types(detections=detections)
        if find_spec("visualization_msgs") is None:
            del message_types[MARKERS_TOPIC]
        self._publishers: list[tuple[str, Any]] = []
        for topic in (*message_types, *_TOPIC_ALIASES):
            output_topic = _TOPIC_ALIASES.get(topic, topic)
            # Remapping an output onto its alias must not publish each message twice.
            if topic != output_topic and (
                node.resolve_topic_name(_get_publisher_topic(node, topic))
                == node.resolve_topic_name(_get_publisher_topic(node, output_topic))
            ):
                continue
            publisher = node.create_publisher(
                import_message_class(message_types[output_topic]),
                _get_publisher_topic(node, topic),
                QoSProfile(depth=_QUEUE_DEPTH),
                # The executor polls each default callback's event before every input message.
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                qos_overriding_options=_QOS_OVERRIDING_OPTIONS,
            )
            self._publishers.append((output_topic, publisher))

    @property
    def has_subscribers(self) -> bool:
        """Whether any output has a subscriber."""
        return any(publisher.get_subscription_count() for _, publisher in self._publishers)

    def publish_frame(self, frame_output: FrameOutput, pipeline: FramePipeline) -> None:
        """Publish the subscribed outputs of `frame_output`, which `pipeline` produced."""
        subscribed_publishers = defaultdict(list)
        for output_topic, publisher in self._publishers:
            if publisher.get_subscription_count():
                subscribed_publishers[output_topic].append(publisher)
        for output_topic, message in iter_output_messages(
            SERIALIZING_BUILDER,
            frame_output,
            topics=subscribed_publishers.keys(),
            camera_models=pipeline.rig.camera_models,
            parameters=pipeline.rig.parameters,
            camera_info=self.rgb_camera_info,
        ):
            for publisher in subscribed_publishers[output_topic]:
                publisher.publish(message)

    def close(self) -> None:
        """Destroy every publisher."""
        for _, publisher in self._publishers:
            self._node.destroy_publisher(publisher)


def _get_publisher_topic(node: Node, topic: str) -> str:
    """Return the name to pass to rclpy, such that a compressed topic follows its remapped image."""
    if not topic.endswith(COMPRESSED_SUFFIX) or (
        node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)
    ):
        return topic
    return node.resolve_topic_name(topic.removesuffix(COMPRESSED_SUFFIX)) + COMPRESSED_SUFFIX
