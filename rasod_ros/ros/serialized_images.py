"""Image messages as CDR bytes, which avoids the copies of rclpy's conversion to Python objects."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags import typesys

from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.ros.messages import import_message_class, make_message

SERIALIZED_MESSAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
"""The last field of each is the byte array `data`."""

_LENGTH_BYTES = 4
# These are the same in every ROS 2 distribution. Loading a whole one would delay the start.
_DEFINITIONS = {
    "builtin_interfaces/msg/Time": "int32 sec\nuint32 nanosec",
    "std_msgs/msg/Header": "builtin_interfaces/Time stamp\nstring frame_id",
    "sensor_msgs/msg/Image": "std_msgs/Header header\nuint32 height\nuint32 width\n"
    "string encoding\nuint8 is_bigendian\nuint32 step\nuint8[] data",
    "sensor_msgs/msg/CompressedImage": "std_msgs/Header header\nstring format\nuint8[] data",
}
_TYPESTORE = typesys.get_typestore(typesys.Stores.EMPTY)
for _message_type, _definition in _DEFINITIONS.items():
    _TYPESTORE.register(typesys.get_types_from_msg(_definition, _message_type))


def view_serialized_message(serialized_message: bytes, message_type: str) -> Any:
    """Return a message of `message_type` whose `data` is a read-only view of `serialized_message`.

    A corrupt message is returned with no data, for which the camera monitor rejects it.
    """
    try:
        return _TYPESTORE.deserialize_cdr(memoryview(serialized_message), message_type)
    # The generated deserializers raise arbitrary exception types on corrupt input.
    except Exception:
        return import_message_class(message_type)()


def make_publishable_message(message_type: str, /, **fields: Any) -> Any:
    """Return the argument of `Publisher.publish`: bytes for an image, or else an rclpy message."""
    # An image without data, such as the texture of a Marker, is a field of another message.
    if message_type not in SERIALIZED_MESSAGE_TYPES or not fields["data"].size:
        return make_message(message_type, **fields)
    data = np.ascontiguousarray(fields["data"])
    # rclpy publishes only `bytes`. Appending the pixels to the other fields copies them once.
    without_data = SimpleNamespace(**fields | {"data": data[:0]})
    prefix = _TYPESTORE.serialize_cdr(without_data, message_type, little_endian=True)
    length = data.size.to_bytes(_LENGTH_BYTES, "little")
    return b"".join((prefix[:-_LENGTH_BYTES], length, data.data))


SERIALIZING_BUILDER = MessageBuilder(make_publishable_message)
