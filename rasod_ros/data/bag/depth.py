"""Selection of a bag's depth topic, which must be registered to the RGB camera."""

import logging
import re
from contextlib import suppress

from rasod_ros.data.bag.reader import BagReader
from rasod_ros.data.bag.topic_traits import Trait, list_image_topics
from rasod_ros.data.bag.topics import select_topic
from rasod_ros.errors import FrameError
from rasod_ros.imaging.transports import remove_transport_suffix
from rasod_ros.sensors.depth_buffer import DEPTH_TOPIC

logger = logging.getLogger(__name__)

_REGISTERED_NAME_PATTERN = re.compile(f"^/?{DEPTH_TOPIC}$|aligned|registered|depth_to_(rgb|color)")


def find_depth_topic(reader: BagReader, rgb_topic: str, requested_topic: str = "") -> str:
    """Resolve `requested_topic`, or detect the depth topic for `rgb_topic`; "" if there is none.

    A topic is detected if it is the only one with the frame ID of `rgb_topic` or, without such a
    topic, the only one whose name states that it is registered.

    Raises:
        SourceError: `requested_topic` is absent.
    """
    if requested_topic:
        return select_topic(reader, "depth", requested_topic, [])
    names = [
        topic.name
        for topic in list_image_topics(reader)
        if Trait.DEPTH | Trait.HIGH_BIT_DEPTH in topic.traits and "depth" in topic.name.lower()
    ]
    rgb_frame_id = _read_frame_id(reader, rgb_topic) if names else ""
    candidates = [
        name for name in names if rgb_frame_id and _read_frame_id(reader, name) == rgb_frame_id
    ] or [name for name in names if _REGISTERED_NAME_PATTERN.search(remove_transport_suffix(name))]
    if len(candidates) == 1:
        logger.info("%s: depth is %s", reader.name, candidates[0])
        return candidates[0]
    if names:
        logger.info(
            "%s: no 3D output; set --depth-topic if one of these is registered to RGB: %s",
            reader.name,
            ", ".join(names),
        )
    return ""


def _read_frame_id(reader: BagReader, topic: str) -> str:
    with suppress(FrameError):
        if record := reader.topics[topic].first_record:
            message = record.deserialize_message()
            # foxglove's CompressedVideo has no header.
            return str(getattr(message, "header", message).frame_id)
    return ""
