"""Fault injection into live camera messages, for the soak test and the node's tests."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from sensor_msgs.msg import Image as ImageMessage

from rasod_ros.imaging.types import Camera, Image
from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.sensors.camera_monitor import CameraState
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, Header

NO_FAULT = "healthy"
MISALIGNMENT_FAULT = "knocked"
# The image shift of a misaligned camera, as a fraction of its width.
_MISALIGNMENT_SHIFT_FRACTION = 0.08
_RNG = np.random.default_rng(0)


class CameraFault(NamedTuple):
    """How a fault modifies a camera's messages. The defaults modify nothing."""

    expected_state: CameraState | None = None
    """The state that the node must report, if the fault makes the camera unusable."""
    transform_image: Callable[[Image], Image | None] = lambda image: image
    """Returns None to drop the frame."""
    is_frozen: bool = False
    transform_stamp: Callable[[int], int] = lambda stamp_ns: stamp_ns
    encoding: str = ""
    data_fraction: float = 1.0
    """The fraction of the pixel data that is sent."""


def _shift_image(image: Image) -> Image:
    shift_pixels = round(_MISALIGNMENT_SHIFT_FRACTION * image.shape[1])
    return cv2.copyMakeBorder(image[:, :-shift_pixels], 0, 0, shift_pixels, 0, cv2.BORDER_REPLICATE)


CAMERA_FAULTS = {
    NO_FAULT: CameraFault(),
    "stop": CameraFault(CameraState.STOPPED, transform_image=lambda _: None),
    "freeze": CameraFault(CameraState.FROZEN, is_frozen=True),
    "garbage": CameraFault(CameraState.ALL_REJECTED, encoding="garbage"),
    "truncated": CameraFault(CameraState.ALL_REJECTED, data_fraction=0.5),
    "noise": CameraFault(
        transform_image=lambda image: _RNG.integers(0, 256, image.shape, image.dtype)
    ),
    "dark": CameraFault(transform_image=lambda image: image // 16),
    "half size": CameraFault(transform_image=lambda image: cv2.resize(image, None, fx=0.5, fy=0.5)),
    "16 bit": CameraFault(transform_image=lambda image: image * np.uint16(257)),
    "clock ahead": CameraFault(
        transform_stamp=lambda stamp_ns: stamp_ns + 2 * NANOSECONDS_PER_SECOND
    ),
    "clock behind": CameraFault(
        transform_stamp=lambda stamp_ns: stamp_ns - 10 * NANOSECONDS_PER_SECOND
    ),
    "zero stamps": CameraFault(transform_stamp=lambda _: 0),
    MISALIGNMENT_FAULT: CameraFault(transform_image=_shift_image),
}


class FaultyCamera:
    """Build the messages of `camera`, applying the entry `fault_name` of `CAMERA_FAULTS`."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.fault_name = NO_FAULT
        self._last_image: Image | None = None

    def build_message(self, image: Image, stamp_ns: int) -> ImageMessage | None:
        """Return the message for the 8-bit `image` at `stamp_ns`, or None if it is dropped."""
        fault = CAMERA_FAULTS[self.fault_name]
        if self._last_image is None or not fault.is_frozen:
            self._last_image = image
        if (transformed_image := fault.transform_image(self._last_image)) is None:
            return None
        header = Header(fault.transform_stamp(stamp_ns), self.camera)
        message = MESSAGE_BUILDER.build_image(transformed_image, header, fault.encoding)
        del message.data[round(fault.data_fraction * len(message.data)) :]
        return message
