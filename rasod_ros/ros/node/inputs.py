"""One camera's subscriptions and their transport diagnostics."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, ReliabilityPolicy, qos_check_compatible
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rasod_ros.dds import get_transport_hint
from rasod_ros.imaging.transports import (
    FFMPEG_PACKET_TYPE,
    FOXGLOVE_VIDEO_TYPE,
    remove_transport_suffix,
)
from rasod_ros.imaging.types import Camera
from rasod_ros.ros.messages import import_message_class
from rasod_ros.ros.node.input_topics import get_input_topics, list_image_topics
from rasod_ros.ros.node.subscription import AdaptiveQosSubscription
from rasod_ros.sensors.camera_monitor import CameraState
from rasod_ros.sensors.status import Status

# A warning needs this many message-lost events, each within the interval of the previous one.
_MIN_LOSS_EVENT_COUNT = 3
_MAX_LOSS_INTERVAL_SECONDS = 3.0
# Discovery and resubscription cause silence, losses and QoS mismatches for up to this long.
_SETTLING_SECONDS = 3.0
# Smaller messages fit the default shared-memory segment of Fast DDS several times.
_MIN_LARGE_MESSAGE_BYTES = 128 * 1024
_VIDEO_MESSAGE_TYPES = (FFMPEG_PACKET_TYPE, FOXGLOVE_VIDEO_TYPE)


class CameraInput:
    """Subscribe to the raw image topic of `camera`, or else to a compressed variant.

    `on_image` receives image and video messages. camera_info is subscribed to only if
    `on_camera_info` is not None. Raises `SettingsError` for an invalid reliability override.
    """

    def __init__(
        self,
        node: Node,
        camera: Camera,
        on_image: Callable[[Any], None],
        on_camera_info: Callable[[CameraInfo], None] | None,
    ) -> None:
        self._lost_message_count = self._recent_loss_event_count = 0
        self._last_loss_seconds = self._connection_seconds = 0.0
        self._connection: tuple[object, ...] = ()
        self._last_message_bytes = 0
        self._on_image = on_image
        self._transport_hint = get_transport_hint(os.environ)
        topics = get_input_topics(node, camera)
        image_types = [Image, CompressedImage]
        resolved_topic = node.resolve_topic_name(topics.image)
        if remove_transport_suffix(resolved_topic) != resolved_topic:
            image_types.reverse()
        for message_type in _VIDEO_MESSAGE_TYPES:
            with suppress(ImportError):
                image_types.append(import_message_class(message_type))
        with ExitStack() as stack:
            self._image_subscription = AdaptiveQosSubscription(
                node,
                list_image_topics(node, camera),
                image_types,
                self._receive_image,
                on_message_lost=self._on_message_lost,
            )
            self._subscriptions = [stack.enter_context(closing(self._image_subscription))]
            if on_camera_info is not None:
                info_subscription = AdaptiveQosSubscription(
                    node, [topics.camera_info], [CameraInfo], on_camera_info, latched=True
                )
                self._subscriptions.append(stack.enter_context(closing(info_subscription)))
            self.close = stack.pop_all().close

    @property
    def image_topic(self) -> str:
        """The fully qualified name of the subscribed image topic."""
        return self._image_subscription.resolved_topic

    def update_subscriptions(self) -> None:
        """Adapt each subscription to the current publishers. Call it several times a second."""
        for subscription in self._subscriptions:
            subscription.match_publishers()
        subscription = self._image_subscription
        connection = (len(subscription.publisher_infos), subscription.qos.reliability)
        if connection != self._connection:
            self._connection, self._connection_seconds = connection, time.monotonic()

    def add_transport_status(self, status: Status) -> Status:
        """Return the camera's `status` with the topic, the QoS and any transport fault added."""
        values = {
            "topic": self._image_subscription.resolved_topic,
            "qos": self._image_subscription.qos.reliability.name.lower(),
            "lost in transport": self._lost_message_count,
        }
        status = replace(status, values={**status.values, **values})
        if isinstance(status.state, CameraState) and status.state.is_silent:
            return replace(status, message=f"{status.message}; {self._diagnose_missing_frames()}")
        if (
            self._recent_loss_event_count >= _MIN_LOSS_EVENT_COUNT
            and time.monotonic() - self._last_loss_seconds < _MAX_LOSS_INTERVAL_SECONDS
        ):
            hint = self._get_buffer_hint() or "check the load on both hosts and the network"
            return status.add_warning(f"frames are lost in transport; {hint}")
        return status

    @property
    def _is_settled(self) -> bool:
        return time.monotonic() - self._connection_seconds >= _SETTLING_SECONDS

    def _receive_image(self, message: Any) -> None:
        self._last_message_bytes = len(message.data)
        self._on_image(message)

    def _get_buffer_hint(self) -> str:
        """Return the fix hint for transport buffers, if they can be the cause of missing frames."""
        is_best_effort = self._image_subscription.qos.reliability == ReliabilityPolicy.BEST_EFFORT
        # If no message has arrived, each may have been too large.
        may_overflow = not self._last_message_bytes or (
            self._last_message_bytes >= _MIN_LARGE_MESSAGE_BYTES and self._lost_message_count > 0
        )
        return self._transport_hint if is_best_effort and may_overflow and self._is_settled else ""

    def _diagnose_missing_frames(self) -> str:
        subscription = self._image_subscription
        topic = subscription.resolved_topic
        if not subscription.publisher_infos:
            return f"nothing publishes {topic}"
        for publisher_info in subscription.publisher_infos:
            if publisher_info.topic_type not in subscription.message_classes:
                return _describe_unsupported_type(topic, publisher_info.topic_type)
            compatibility, reason = qos_check_compatible(
                publisher_info.qos_profile, subscription.qos
            )
            if compatibility == QoSCompatibility.ERROR and self._is_settled:
                reason = reason.removeprefix("ERROR: ").rstrip(";")
                return f"incompatible QoS on {topic} ({reason}); change the qos_overrides"
        message = f"the publisher of {topic} is silent"
        if hint := self._get_buffer_hint():
            return f"{message}, or its frames are lost in transport; {hint}"
        return message

    def _on_message_lost(self, event: Any) -> None:
        now_seconds = time.monotonic()
        if now_seconds - self._last_loss_seconds > _MAX_LOSS_INTERVAL_SECONDS:
            self._recent_loss_event_count = 0
        self._lost_message_count += event.total_count_change
        self._recent_loss_event_count += self._is_settled
        self._last_loss_seconds = now_seconds


def _describe_unsupported_type(topic: str, message_type: str) -> str:
    if message_type in _VIDEO_MESSAGE_TYPES:
        package = message_type.partition("/")[0].replace("_", "-")
        return f"{topic} is a {message_type}; install ros-$ROS_DISTRO-{package} to read it"
    return f"{topic} is a {message_type}, not an image that can be read; publish sensor_msgs/Image"
