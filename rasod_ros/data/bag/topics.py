"""Selection of a bag's camera, mask and saliency topics by rule tables."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from rasod_ros.data.bag.messages import IMAGE_MESSAGE_TYPES
from rasod_ros.data.bag.reader import BagReader
from rasod_ros.data.bag.topic_traits import (
    ImageTopic,
    Trait,
    describe_unreadable_topics,
    list_image_topics,
)
from rasod_ros.data.source import NO_TOPIC
from rasod_ros.errors import SourceError
from rasod_ros.imaging.transports import remove_transport_suffix
from rasod_ros.imaging.types import Camera

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Rule:
    """Matches a topic that has every `required` trait and no `excluded` trait."""

    required: Trait = Trait.NONE
    excluded: Trait = Trait.NONE

    def filter_topics(self, topics: Sequence[ImageTopic]) -> list[ImageTopic]:
        return [
            topic
            for topic in topics
            if self.required in topic.traits and not self.excluded & topic.traits
        ]


_NOT_CAMERA = Trait.OUTPUT_NAME | Trait.MASK_NAME
_NOT_RGB = Trait.DEPTH | Trait.THERMAL_NAME
# A topic with none of these traits could be any type of camera.
_IDENTIFIED = _NOT_RGB | Trait.VISIBLE | Trait.INVALID_PIXELS | Trait.NEAR_INFRARED

# In each table, the first rule that matches any topic determines the candidates.
_THERMAL_RULES = (
    _Rule(Trait.THERMAL_NAME, excluded=Trait.DEPTH),
    _Rule(Trait.INFRARED_NAME, excluded=_IDENTIFIED | Trait.THREE_CHANNELS),
    _Rule(Trait.INFRARED_NAME | Trait.RGB_ELSEWHERE, excluded=_IDENTIFIED),
    _Rule(Trait.MONO16, excluded=_IDENTIFIED | Trait.DEPTH_CAMERA_NAMESPACE),
)
_RGB_RULES = (
    _Rule(Trait.THREE_CHANNELS | Trait.COLOR_NAME, excluded=_NOT_RGB),
    _Rule(Trait.THREE_CHANNELS, excluded=_NOT_RGB),
    # For example, depth_camera/rgb/image_raw.
    _Rule(Trait.THREE_CHANNELS | Trait.DEPTH),
    _Rule(excluded=_NOT_RGB | Trait.HIGH_BIT_DEPTH | Trait.NEAR_INFRARED),
)
# The node's own saliency/mask is a prediction, not ground truth.
_MASK_RULE = _Rule(Trait.MASK_NAME, excluded=Trait.OUTPUT_NAME)


def find_camera_topics(
    reader: BagReader, rgb_topic: str = "", thermal_topic: str = ""
) -> dict[Camera, str]:
    """Return the topic of each camera that is present.

    Args:
        reader: The bag.
        rgb_topic: A topic name, `NO_TOPIC` to disable the camera, or "" to detect it.
        thermal_topic: As `rgb_topic`.

    Raises:
        SourceError: A requested topic is absent, the choice is ambiguous, or no camera is found.
    """
    image_topics = list_image_topics(reader)
    for description in describe_unreadable_topics(reader):
        logger.warning("%s: %s", reader.name, description)
    requested_names = {
        remove_transport_suffix(_resolve_topic(reader, name))
        for name in (rgb_topic, thermal_topic)
        if name not in ("", NO_TOPIC)
    }
    unassigned = [
        topic
        for topic in _Rule(excluded=_NOT_CAMERA).filter_topics(image_topics)
        if remove_transport_suffix(topic.name) not in requested_names
    ]
    if rgb_topic or len(_Rule(excluded=_NOT_RGB).filter_topics(unassigned)) > 1:
        unassigned = [topic.add_traits(Trait.RGB_ELSEWHERE) for topic in unassigned]
    thermal_candidates = (
        [] if thermal_topic == NO_TOPIC else _apply_rules(_THERMAL_RULES, unassigned)
    )
    unassigned = [topic for topic in unassigned if topic not in thermal_candidates]
    rgb_name = select_topic(reader, "rgb", rgb_topic, _apply_rules(_RGB_RULES, unassigned))
    if not thermal_topic and not thermal_candidates:
        _check_all_identified(reader, [topic for topic in unassigned if topic.name != rgb_name])
    thermal_name = select_topic(reader, "thermal", thermal_topic, thermal_candidates)
    if not rgb_name and not thermal_name:
        raise SourceError(
            f"{reader.name} has no camera topic; its image topics: {_format_topics(image_topics)}"
        )
    if rgb_name == thermal_name:
        raise SourceError(f"{rgb_name} cannot be both --rgb-topic and --thermal-topic")
    names: dict[Camera, str] = {"rgb": rgb_name, "thermal": thermal_name}
    for topic in _Rule(Trait.UNREADABLE).filter_topics(image_topics):
        if topic.name not in names.values() and not all(names.values()):
            logger.warning("%s: %s cannot be decoded", reader.name, _format_topics([topic]))
    return {camera: name for camera, name in names.items() if name}


def find_mask_topic(reader: BagReader, requested_topic: str = "") -> str:
    """Resolve `requested_topic`, or detect the ground-truth topic. Return "" if there is none.

    Raises:
        SourceError: `requested_topic` is absent, or several topics qualify.
    """
    candidates = _MASK_RULE.filter_topics(list_image_topics(reader))
    return select_topic(reader, "mask", requested_topic, candidates)


def find_saliency_topic(reader: BagReader, requested_topic: str = "") -> str:
    """Resolve `requested_topic`, or detect the topic of the node's recorded saliency maps.

    Raises:
        SourceError: `requested_topic` is absent, or not exactly one topic qualifies.
    """
    image_topics = list_image_topics(reader)
    candidates = [
        topic for topic in image_topics if remove_transport_suffix(topic.name).endswith("saliency")
    ]
    if name := select_topic(reader, "saliency", requested_topic, candidates):
        return name
    raise SourceError(
        f"{reader.name} has no saliency topic; "
        f"set --saliency-topic to one of: {_format_topics(image_topics)}"
    )


def get_camera_info_topic(image_topic: str) -> str:
    """Return the name of the camera_info topic in the namespace of `image_topic`."""
    namespace, separator, _ = remove_transport_suffix(image_topic).rpartition("/")
    return f"{namespace}{separator}camera_info"


def _apply_rules(rules: Sequence[_Rule], topics: Sequence[ImageTopic]) -> list[ImageTopic]:
    return next(filter(None, (rule.filter_topics(topics) for rule in rules)), [])


def _check_all_identified(reader: BagReader, topics: Sequence[ImageTopic]) -> None:
    """Raise `SourceError` if one of the unused `topics` could be the thermal camera."""
    if unidentified := _Rule(excluded=_IDENTIFIED).filter_topics(topics):
        raise SourceError(
            f"{reader.name}: cannot determine whether {_format_topics(unidentified)} is thermal; "
            f"set --thermal-topic to its name, or to `{NO_TOPIC}`"
        )


def _resolve_topic(reader: BagReader, requested_topic: str) -> str:
    """Return the bag's name for `requested_topic`, ignoring outer slashes and the transport."""
    names = {
        remove_transport_suffix(topic.name).strip("/"): topic.name
        for topic in list_image_topics(reader)
    } | {
        topic.name.strip("/"): topic.name
        for topic in reader.topics.values()
        if topic.message_type in IMAGE_MESSAGE_TYPES
    }
    if name := names.get(requested_topic.strip("/")):
        return name
    raise SourceError(
        f"{reader.name} has no image topic {requested_topic}; "
        f"it has: {_format_topics(list_image_topics(reader))}"
    )


def select_topic(
    reader: BagReader, role: str, requested_topic: str, candidates: Sequence[ImageTopic]
) -> str:
    """Resolve `requested_topic`, or else return the only one of `candidates`; "" if there is none.

    Raises:
        SourceError: `requested_topic` is absent, or there are several candidates for `role`.
    """
    if requested_topic:
        return "" if requested_topic == NO_TOPIC else _resolve_topic(reader, requested_topic)
    if len(candidates) > 1:
        raise SourceError(
            f"{reader.name} has several {role} topics; "
            f"set --{role}-topic to one of: {_format_topics(candidates)}"
        )
    return candidates[0].name if candidates else ""


def _format_topics(topics: Sequence[ImageTopic]) -> str:
    return ", ".join(f"{topic.name} ({topic.encoding})" for topic in topics) or "none"
