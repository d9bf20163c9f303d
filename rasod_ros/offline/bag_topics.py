"""The topics of the bag that `rasod predict` writes, and their selection by pattern."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from rasod_ros.imaging.types import CAMERAS
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.topics import (
    COMPRESSED_SUFFIX,
    IMAGE_TOPICS,
    OVERLAY_TOPIC,
    RELIABILITY_TOPIC,
    get_output_message_types,
)
from rasod_ros.utils.schema import make_unknown_name_error

CAMERA_TOPICS = {camera: f"{camera}/image_raw{COMPRESSED_SUFFIX}" for camera in CAMERAS}
RELIABILITY_VALUE_TOPICS = {camera: f"{RELIABILITY_TOPIC}/{camera}" for camera in CAMERAS}
"""std_msgs/Float32, because the values of a DiagnosticArray are strings."""
DIAGNOSTICS_TOPIC = "diagnostics"
_DEFAULT_IMAGE_TOPICS = ("saliency", "saliency/uncertainty", "saliency/mask", OVERLAY_TOPIC)


def select_bag_topics(patterns: Sequence[str], parameters: Parameters) -> set[str]:
    """Return the relative names of the topics that match any of the glob `patterns`.

    The pattern `default` matches the cameras, the main images in compressed form, and every topic
    that is not an image.

    Raises:
        SettingsError: A pattern matches no topic.
    """
    all_topics = {
        *get_output_message_types(detections=parameters.detections),
        *CAMERA_TOPICS.values(),
        *RELIABILITY_VALUE_TOPICS.values(),
        DIAGNOSTICS_TOPIC,
    }
    topics = set()
    for pattern in patterns:
        if pattern == "default":
            matches = {
                topic
                for topic in all_topics
                if topic.removesuffix(COMPRESSED_SUFFIX) not in IMAGE_TOPICS
            }
            matches |= {topic + COMPRESSED_SUFFIX for topic in _DEFAULT_IMAGE_TOPICS}
        else:
            matches = {topic for topic in all_topics if fnmatchcase(topic, pattern.lstrip("/"))}
        if not matches:
            raise make_unknown_name_error("--bag-topic", pattern, sorted(all_topics))
        topics |= matches
    return topics
