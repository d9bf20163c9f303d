"""Classification of a bag's image topics by their name and first message."""

import re
from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np

from rasod_ros.data.bag.messages import IMAGE_MESSAGE_TYPES, Record
from rasod_ros.data.bag.reader import BagReader
from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.transports import TRANSPORTS, remove_transport_suffix
from rasod_ros.imaging.video_decoding import get_message_encoding, is_video_packet


class Trait(Flag):
    """Evidence about the type of camera that publishes a topic."""

    NONE = 0
    THERMAL_NAME = auto()
    INFRARED_NAME = auto()
    """Ambiguous: depth cameras use it for near infrared, and FLIR also makes visible cameras."""
    COLOR_NAME = auto()
    MASK_NAME = auto()
    OUTPUT_NAME = auto()
    """Published by this node."""
    VISIBLE = auto()
    DEPTH = auto()
    THREE_CHANNELS = auto()
    HIGH_BIT_DEPTH = auto()
    """One channel of more than 8 bits."""
    MONO16 = auto()
    INVALID_PIXELS = auto()
    """Many pixels are 0 or NaN, as where a depth sensor has no return."""
    DEPTH_CAMERA_NAMESPACE = auto()
    NEAR_INFRARED = auto()
    RGB_ELSEWHERE = auto()
    """Another topic can serve as the RGB camera."""
    UNREADABLE = auto()
    """The first message cannot be decoded."""


def _compile_keywords(words: str, substrings: str) -> re.Pattern[str]:
    """Compile a pattern that matches `words` between non-letters and `substrings` anywhere."""
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])|{substrings}")


_DEPTH_PATTERN = re.compile("depth|disparity")
_RANGE_PATTERN = _compile_keywords("tof|range", "confidence")
# A camera with both sensors may publish thermal_camera/rgb/image_raw.
_RGB_SEGMENT_PATTERN = re.compile("/(rgb|visible)(/|$)")
_NAME_PATTERNS = {
    Trait.THERMAL_NAME: _compile_keywords(
        "tir|seek|heat|temp|t", "therm|lwir|mwir|boson|lepton|optris|infiray|temperature"
    ),
    Trait.INFRARED_NAME: _compile_keywords("ir|flir", "infrared"),
    Trait.COLOR_NAME | Trait.VISIBLE: _compile_keywords("vis?|eo", "rgb|colou?r|visible|visual"),
    Trait.VISIBLE: _compile_keywords(r"infra\d|nir", "mono|left|right|stereo|fisheye"),
    Trait.DEPTH: _DEPTH_PATTERN,
    Trait.MASK_NAME: _compile_keywords("gt|truth", "mask|label|groundtruth"),
    Trait.OUTPUT_NAME: re.compile("saliency(?!.*(truth|label|gt))"),
}
_ENCODING_KEYWORDS = {
    Trait.VISIBLE: "bayer",
    Trait.MONO16: "mono16",
}
_IMAGE_TYPE_PATTERN = re.compile("theora|h26[45]|ffmpeg|(image|video)[^/]*$", re.IGNORECASE)
# Raw thermal images are 0 only at a few dead pixels.
_MAX_INVALID_PIXEL_FRACTION = 0.005


@dataclass(frozen=True)
class ImageTopic:
    """An image topic, with the encoding of its first message."""

    name: str
    encoding: str
    traits: Trait

    def add_traits(self, traits: Trait) -> "ImageTopic":
        """Return a copy that also has `traits`."""
        return replace(self, traits=self.traits | traits)


def list_image_topics(reader: BagReader) -> list[ImageTopic]:
    """Classify the non-empty image topics of `reader`, sorted by name.

    Of a camera that was recorded in several transports, only the best topic is listed.
    """
    variants_by_base_name: dict[str, list[ImageTopic]] = {}
    for name, topic_info in sorted(reader.topics.items()):
        if topic_info.first_record and topic_info.message_type in IMAGE_MESSAGE_TYPES:
            variants = variants_by_base_name.setdefault(remove_transport_suffix(name), [])
            variants.append(_classify_topic(topic_info.first_record))
    topics = [min(variants, key=_rank_transport) for variants in variants_by_base_name.values()]
    depth_namespaces = tuple(filter(None, map(_get_depth_namespace, topics)))
    return [topic.add_traits(_classify_namespace(topic, depth_namespaces)) for topic in topics]


def describe_unreadable_topics(reader: BagReader) -> list[str]:
    """Describe each image topic of `reader` that has no variant of a supported type."""
    topics = [topic for topic in reader.topics.values() if topic.message_count]
    supported_names = {
        remove_transport_suffix(topic.name)
        for topic in topics
        if topic.message_type in IMAGE_MESSAGE_TYPES
    }
    return [
        f"{topic.name} is a {topic.message_type}, which cannot be read; "
        "convert it to sensor_msgs/Image, for example with `image_transport republish`"
        for topic in topics
        if _IMAGE_TYPE_PATTERN.search(topic.message_type)
        and remove_transport_suffix(topic.name) not in supported_names
    ]


def _rank_transport(topic: ImageTopic) -> tuple[bool, bool, bool, int]:
    """Return a sort key that prefers raw, then readable, then 16-bit, then by `TRANSPORTS`."""
    is_compressed = remove_transport_suffix(topic.name) != topic.name
    return (
        is_compressed,
        Trait.UNREADABLE in topic.traits,
        Trait.HIGH_BIT_DEPTH not in topic.traits,
        TRANSPORTS.index(topic.name.rpartition("/")[2]) if is_compressed else 0,
    )


def _classify_topic(first_record: Record) -> ImageTopic:
    encoding, traits = _classify_message(first_record)
    for trait, keyword in _ENCODING_KEYWORDS.items():
        if keyword in encoding.lower():
            traits |= trait
    traits |= _classify_name(remove_transport_suffix(first_record.topic).lower())
    if "compresseddepth" in encoding.lower() and Trait.THERMAL_NAME not in traits:
        traits |= Trait.DEPTH
    return ImageTopic(first_record.topic, encoding, traits)


def _classify_name(name: str) -> Trait:
    traits = Trait.NONE
    for trait, pattern in _NAME_PATTERNS.items():
        if pattern.search(name):
            traits |= trait
    if _RGB_SEGMENT_PATTERN.search(name):
        traits &= ~Trait.THERMAL_NAME
    if _RANGE_PATTERN.search(name) and Trait.THERMAL_NAME not in traits:
        traits |= Trait.DEPTH
    return traits


def _classify_message(record: Record) -> tuple[str, Trait]:
    """Return the encoding of `record` and the traits of its pixels."""
    encoding = "corrupt"
    try:
        message = record.deserialize_message()
        encoding = get_message_encoding(message)[:40]
        if is_video_packet(message):
            return encoding, Trait.NONE if "mono" in encoding else Trait.THREE_CHANNELS
        pixels = decode_image_message(message)
    except FrameError:
        return encoding, Trait.UNREADABLE
    if pixels.ndim == 3:
        return encoding, Trait.THREE_CHANNELS
    if pixels.itemsize == 1:
        return encoding, Trait.NONE
    if np.mean((pixels == 0) | ~np.isfinite(pixels)) > _MAX_INVALID_PIXEL_FRACTION:
        return encoding, Trait.HIGH_BIT_DEPTH | Trait.INVALID_PIXELS
    return encoding, Trait.HIGH_BIT_DEPTH


def _get_depth_namespace(topic: ImageTopic) -> str:
    """Return "camera/" for the depth topic "camera/depth/image", and "" for other topics."""
    name = remove_transport_suffix(topic.name).lower()
    match = _DEPTH_PATTERN.search(name) or _RANGE_PATTERN.search(name)
    if match is None or Trait.DEPTH not in topic.traits:
        return ""
    namespace = name[: match.start()].rpartition("/")[0]
    return namespace and f"{namespace}/"


def _classify_namespace(topic: ImageTopic, depth_namespaces: tuple[str, ...]) -> Trait:
    name = topic.name.lower()
    if not name.startswith(depth_namespaces) or "flir" in name:
        return Trait.NONE
    if Trait.INFRARED_NAME in topic.traits:
        return Trait.DEPTH_CAMERA_NAMESPACE | Trait.NEAR_INFRARED
    return Trait.DEPTH_CAMERA_NAMESPACE
