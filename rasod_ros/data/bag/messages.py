"""Serialization and construction of rosbags message objects."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rosbags import typesys
from rosbags.typesys.store import Typestore

from rasod_ros.errors import FrameError
from rasod_ros.imaging.transports import FFMPEG_PACKET_TYPE, FOXGLOVE_VIDEO_TYPE
from rasod_ros.imaging.types import Image
from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.sensors.frames import Header, get_stamp_ns

IMAGE_TYPE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DIAGNOSTIC_ARRAY_TYPE = "diagnostic_msgs/msg/DiagnosticArray"
IMAGE_MESSAGE_TYPES = (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE, FFMPEG_PACKET_TYPE, FOXGLOVE_VIDEO_TYPE)
_VIDEO_DEFINITIONS = {
    FFMPEG_PACKET_TYPE: "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
    "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
    FOXGLOVE_VIDEO_TYPE: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\n"
    "string format",
}


@dataclass(frozen=True)
class Record:
    """One serialized message of a bag."""

    topic: str
    message_type: str
    log_time_ns: int
    """When the recorder received the message."""
    data: bytes
    is_ros1: bool = False

    def deserialize_message(self) -> Any:
        """Return the message in its ROS 2 form. Raise `FrameError` if `data` is corrupt."""
        try:
            typestore = get_typestore()
            data = (
                typestore.ros1_to_cdr(self.data, self.message_type) if self.is_ros1 else self.data
            )
            return typestore.deserialize_cdr(data, self.message_type)
        # The generated deserializers raise arbitrary exception types on corrupt input.
        except Exception:
            raise FrameError(f"a message of {self.topic} is corrupt") from None


@cache
def get_typestore() -> Typestore:
    """Return the process-wide registry of message definitions: Jazzy's, and video packets."""
    typestore = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
    for message_type, definition in _VIDEO_DEFINITIONS.items():
        typestore.register(typesys.get_types_from_msg(definition, message_type))
    return typestore


def make_message(message_type: str, /, *values: Any, **fields: Any) -> Any:
    """Instantiate `message_type`, such as "std_msgs/msg/Header", from all of its fields."""
    return get_typestore().types[message_type](*values, **fields)


def serialize_message(message: Any) -> bytes:
    """Encode a rosbags `message` as CDR."""
    return bytes(get_typestore().serialize_cdr(message, message.__msgtype__))


def get_header(message: Any) -> Header:
    """Return the stamp and frame ID of a stamped `message`."""
    return Header(get_stamp_ns(message), message.header.frame_id)


def make_image_message(image: Image, header: Header, encoding: str = "") -> Any:
    """Wrap `image` in a sensor_msgs/Image. An empty `encoding` is inferred from the array."""
    return MessageBuilder(make_message).build_image(image, header, encoding)
