"""Factories for rosbags messages, which have the fields of ROS messages but do not need ROS."""

import numpy as np
from rosbags.typesys import Stores, get_typestore

from rasod_ros.imaging.decoding import infer_encoding

MESSAGE_TYPES = get_typestore(Stores.ROS2_JAZZY).types


def make_header(stamp_seconds, frame_id="camera"):
    """Return a std_msgs/Header."""
    sec, nanosec = divmod(round(stamp_seconds * 1e9), 10**9)
    stamp = MESSAGE_TYPES["builtin_interfaces/msg/Time"](sec, nanosec)
    return MESSAGE_TYPES["std_msgs/msg/Header"](stamp, frame_id)


def make_image_message(pixels, encoding=None, *, stamp_seconds=1.0, frame_id="camera", **fields):
    """Return a sensor_msgs/Image of `pixels`. `fields` override the derived field values."""
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    default_fields = {
        "header": make_header(stamp_seconds, frame_id),
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding or infer_encoding(pixels),
        "is_bigendian": 0,
        "step": data.size // max(pixels.shape[0], 1),
        "data": data,
    }
    return MESSAGE_TYPES["sensor_msgs/msg/Image"](**default_fields | fields)


def make_compressed_message(data, image_format, *, stamp_seconds=1.0):
    """Return a sensor_msgs/CompressedImage whose payload is the bytes of `data`."""
    message_type = MESSAGE_TYPES["sensor_msgs/msg/CompressedImage"]
    payload = np.frombuffer(bytes(data), np.uint8)
    return message_type(make_header(stamp_seconds), image_format, payload)
