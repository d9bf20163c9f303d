"""Conversion between this package's values and rclpy messages."""

import array
import importlib
from functools import cache
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.sensors.status import DiagnosticLevel, Status


@cache
def import_message_class(message_type: str) -> Any:
    """Return the rclpy class for a `message_type` such as "sensor_msgs/msg/Image"."""
    module_path, _, class_name = message_type.rpartition("/")
    return getattr(importlib.import_module(module_path.replace("/", ".")), class_name)


def make_message(message_type: str, /, **fields: Any) -> Any:
    """Construct an rclpy message from `fields` that follow the `MessageFactory` convention."""
    if message_type == "diagnostic_msgs/msg/DiagnosticStatus":
        fields["level"] = bytes([fields["level"]])
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            fields[name] = _convert_array(value)
    return import_message_class(message_type)(**fields)


MESSAGE_BUILDER = MessageBuilder(make_message)


def parse_diagnostic_array(message: DiagnosticArray) -> dict[str, Status]:
    """Return the statuses of `message` by name. Their values are strings."""
    return {
        status.name: Status(
            DiagnosticLevel(status.level[0]),
            status.message,
            {entry.key: entry.value for entry in status.values},
            status.hardware_id,
        )
        for status in message.status
    }


def _convert_array(values: np.ndarray[Any, Any]) -> Any:
    if values.dtype != np.uint8:
        return values.tolist()
    # rclpy accepts an array.array unchecked, but validates any other sequence byte by byte.
    byte_array = array.array("B")
    byte_array.frombytes(np.ascontiguousarray(values).data)
    return byte_array
