"""A subscription that adapts its topic, message type and QoS to the publishers."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.video_decoding import is_video_type
from rasod_ros.ros.node.events import SubscriptionEventCallbacks, UnsupportedEventTypeError
from rasod_ros.ros.serialized_images import SERIALIZED_MESSAGE_TYPES, view_serialized_message
from rasod_ros.utils.schema import make_unknown_name_error

_RELIABILITY_POLICIES = {
    "best_available": None,
    "reliable": ReliabilityPolicy.RELIABLE,
    "best_effort": ReliabilityPolicy.BEST_EFFORT,
    "system_default": ReliabilityPolicy.SYSTEM_DEFAULT,
}
_QUEUE_DEPTH = 4
# A video packet that overflows the queue corrupts the frames up to the next keyframe.
_VIDEO_QUEUE_DEPTH = 60


class _SubscriptionConfig(NamedTuple):
    topic: str
    message_class: type
    reliability: ReliabilityPolicy
    durability: DurabilityPolicy


def _get_type_name(message_class: type) -> str:
    return f"{message_class.__module__.partition('.')[0]}/msg/{message_class.__name__}"


class AdaptiveQosSubscription:
    """Subscribe to the first of `topics` that has a publisher, reliably if all publishers allow.

    `topics` are unresolved names, and `message_classes` the accepted message classes, the
    default first. `on_message_lost` receives the middleware's message-lost events. With `latched`,
    the last message of a transient-local publisher is received too. Raises `SettingsError` for an
    invalid reliability override.
    """

    def __init__(
        self,
        node: Node,
        topics: Sequence[str],
        message_classes: Sequence[type],
        on_message: Callable[[Any], None],
        *,
        on_message_lost: Callable[[Any], None] | None = None,
        latched: bool = False,
    ) -> None:
        self._node, self._latched = node, latched
        self._resolved_topics = {topic: node.resolve_topic_name(topic) for topic in topics}
        self._on_message, self._on_message_lost = on_message, on_message_lost
        self.message_classes = {_get_type_name(cls): cls for cls in message_classes}
        self.publisher_infos: list[Any] = []
        self._subscription: Any = None
        self._config = self._select_config()
        self._create_subscription()

    @property
    def resolved_topic(self) -> str:
        """The fully qualified name of the subscribed topic, after remapping."""
        return self._resolved_topics[self._config.topic]

    def match_publishers(self) -> None:
        """Recreate the subscription if the publishers have changed, which takes two calls."""
        if (config := self._select_config()) != self._config:
            # The executor releases the old subscription only after this callback returns, and
            # until then its topic cannot have another type. The next call creates the new one.
            self.close()
            self._config = config
        elif self._subscription is None:
            self._create_subscription()

    def close(self) -> None:
        """Destroy the rclpy subscription, if there is one."""
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None

    def _find_published_topic(self) -> tuple[str, list[Any]]:
        unsupported_topics = []
        for topic in self._resolved_topics:
            # rclpy remaps this argument, although its docstring states otherwise.
            publisher_infos = self._node.get_publishers_info_by_topic(topic)
            if any(info.topic_type in self.message_classes for info in publisher_infos):
                return topic, publisher_infos
            if publisher_infos:
                unsupported_topics.append((topic, publisher_infos))
        return next(iter(unsupported_topics), (next(iter(self._resolved_topics)), []))

    def _select_config(self) -> _SubscriptionConfig:
        topic, self.publisher_infos = self._find_published_topic()
        supported_publishers = [
            info for info in self.publisher_infos if info.topic_type in self.message_classes
        ]
        message_type = next(
            (info.topic_type for info in supported_publishers), next(iter(self.message_classes))
        )
        offered_qos = [info.qos_profile for info in supported_publishers]
        reliability = self._get_reliability_override(self._resolved_topics[topic])
        if reliability is None:
            is_lossy = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in offered_qos)
            reliability = ReliabilityPolicy.BEST_EFFORT if is_lossy else ReliabilityPolicy.RELIABLE
        durability = DurabilityPolicy.TRANSIENT_LOCAL
        if not (self._latched and {qos.durability for qos in offered_qos} == {durability}):
            durability = DurabilityPolicy.VOLATILE
        return _SubscriptionConfig(
            topic, self.message_classes[message_type], reliability, durability
        )

    def _get_reliability_override(self, resolved_topic: str) -> ReliabilityPolicy | None:
        """Return the standard QoS override, or None for `best_available`.

        The parameter is declared here, not by rclpy, because its default depends on the publisher.
        """
        name = f"qos_overrides.{resolved_topic}.subscription.reliability"
        if not self._node.has_parameter(name):
            descriptor = ParameterDescriptor(
                description=f"One of: {', '.join(_RELIABILITY_POLICIES)}",
                read_only=True,
                dynamic_typing=True,
            )
            self._node.declare_parameter(name, "best_available", descriptor)
        value = str(self._node.get_parameter(name).value).lower()
        if value not in _RELIABILITY_POLICIES:
            error = make_unknown_name_error("reliability", value, _RELIABILITY_POLICIES)
            raise SettingsError(f"{name}: {error}")
        return _RELIABILITY_POLICIES[value]

    def _create_subscription(self) -> None:
        topic, message_class, reliability, durability = self._config
        overridable_policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH]
        if not self._latched:
            overridable_policies.append(QoSPolicyKind.DURABILITY)
        depth = _VIDEO_QUEUE_DEPTH if is_video_type(message_class) else _QUEUE_DEPTH
        message_type = _get_type_name(message_class)
        is_serialized = message_type in SERIALIZED_MESSAGE_TYPES

        def on_serialized_message(serialized_message: bytes) -> None:
            self._on_message(view_serialized_message(serialized_message, message_type))

        # Not every middleware supports the message-lost event.
        for on_message_lost in (self._on_message_lost, None):
            with contextlib.suppress(UnsupportedEventTypeError):
                self._subscription = self._node.create_subscription(
                    message_class,
                    topic,
                    on_serialized_message if is_serialized else self._on_message,
                    QoSProfile(depth=depth, reliability=reliability, durability=durability),
                    event_callbacks=SubscriptionEventCallbacks(
                        message_lost=on_message_lost, use_default_callbacks=False
                    ),
                    qos_overriding_options=QoSOverridingOptions(overridable_policies),
                    raw=is_serialized,
                )
                self.qos: QoSProfile = self._subscription.qos_profile
                return
