"""Construction of ROS messages through a factory, so that rclpy and rosbags share one builder."""

from collections.abc import Mapping
from typing import Any, Protocol

import cv2
import numpy as np

from rasod_ros.imaging.camera_model import CameraModel, get_output_info_fields
from rasod_ros.imaging.decoding import infer_encoding
from rasod_ros.imaging.types import Array, Image
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, Header
from rasod_ros.sensors.status import Status

_JPEG_QUALITY = 85
_CAMERA_INFO_ARRAY_FIELDS = ("d", "k", "r", "p")
_CAMERA_INFO_OTHER_FIELDS = ("height", "width", "distortion_model", "binning_x", "binning_y", "roi")


class MessageFactory(Protocol):
    """Instantiates the message classes of one library, such as rclpy or rosbags."""

    def __call__(self, message_type: str, /, **fields: Any) -> Any:
        """Return a message of `message_type`, such as `sensor_msgs/msg/Image`.

        `fields` holds every field of the type. Numeric arrays are one-dimensional NumPy arrays,
        and a `byte` is an int.
        """
        ...


class MessageBuilder:
    """Converts this package's values to messages that `factory` instantiates."""

    def __init__(self, factory: MessageFactory) -> None:
        self.make_message = factory

    def build_header(self, header: Header) -> Any:
        """Return a std_msgs/Header with the stamp and frame ID of `header`."""
        seconds, nanoseconds = divmod(header.stamp_ns, NANOSECONDS_PER_SECOND)
        stamp = self.make_message("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
        return self.make_message("std_msgs/msg/Header", stamp=stamp, frame_id=header.frame_id)

    def build_image(self, image: Image, header: Header, encoding: str = "") -> Any:
        """Return a sensor_msgs/Image; an empty `encoding` is inferred from `image`."""
        height, width = image.shape[:2]
        data = np.ascontiguousarray(image).reshape(-1).view(np.uint8)
        return self.make_message(
            "sensor_msgs/msg/Image",
            header=self.build_header(header),
            height=height,
            width=width,
            encoding=encoding or infer_encoding(image),
            is_bigendian=0,
            step=data.size // height,
            data=data,
        )

    def build_compressed_image(self, image: Image, header: Header) -> Any:
        """Return a CompressedImage as image_transport formats it: mono8 as PNG, or bgr8 as JPEG."""
        if image.ndim == 2:
            image_format, (_, data) = "mono8; png compressed ", cv2.imencode(".png", image)
        else:
            image_format = "bgr8; jpeg compressed bgr8"
            _, data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
        return self.make_message(
            "sensor_msgs/msg/CompressedImage",
            header=self.build_header(header),
            format=image_format,
            data=data.ravel(),
        )

    def build_diagnostics(self, statuses: Mapping[str, Status], header: Header) -> Any:
        """Return a diagnostic_msgs/DiagnosticArray; the keys of `statuses` are the names."""
        return self.make_message(
            "diagnostic_msgs/msg/DiagnosticArray",
            header=self.build_header(header),
            status=[self._build_status(name, status) for name, status in statuses.items()],
        )

    def build_vector(self, vector: Array, header: Header) -> Any:
        """Return a geometry_msgs/Vector3Stamped from the x, y and z in `vector`."""
        x, y, z = vector.tolist()
        return self.make_message(
            "geometry_msgs/msg/Vector3Stamped",
            header=self.build_header(header),
            vector=self.make_message("geometry_msgs/msg/Vector3", x=x, y=y, z=z),
        )

    def build_camera_info(
        self, camera_info: Any, camera_model: CameraModel, header: Header, *, undistorted: bool
    ) -> Any:
        """Return a copy of the `camera_info` message with `header`.

        The copy describes frames of `camera_model.size`, undistorted if `undistorted` is set.
        """
        fields = {name: getattr(camera_info, name) for name in _CAMERA_INFO_OTHER_FIELDS}
        for name in _CAMERA_INFO_ARRAY_FIELDS:
            fields[name] = np.array(getattr(camera_info, name), np.float64)
        fields |= get_output_info_fields(camera_info, camera_model, undistorted=undistorted)
        return self.make_message(
            "sensor_msgs/msg/CameraInfo", header=self.build_header(header), **fields
        )

    def _build_status(self, name: str, status: Status) -> Any:
        return self.make_message(
            "diagnostic_msgs/msg/DiagnosticStatus",
            level=int(status.level),
            name=name,
            message=status.message,
            hardware_id=status.hardware_id,
            values=[
                self.make_message("diagnostic_msgs/msg/KeyValue", key=key, value=value)
                for key, value in status.format_values().items()
            ],
        )
