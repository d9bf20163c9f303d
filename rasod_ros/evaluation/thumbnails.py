"""Encoding of the report's images."""

import cv2

from rasod_ros.imaging.types import Image

_MAX_LONG_SIDE_PIXELS = 640
_JPEG_QUALITY = 72


def encode_thumbnail(image: Image) -> bytes:
    """Encode a BGR or gray `image` as a JPEG of at most 640 pixels a side."""
    if (scale := _MAX_LONG_SIDE_PIXELS / max(image.shape[:2])) < 1:
        size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
