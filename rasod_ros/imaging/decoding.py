"""Decoding of Image and CompressedImage messages, from rclpy or from a bag, without ROS."""

import re
from typing import Any

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.compression import decompress_image
from rasod_ros.imaging.thermal_layout import has_temperature_plane
from rasod_ros.imaging.transports import decode_depth_payload, unpack_zstd_payload
from rasod_ros.imaging.types import Image, check_image_size
from rasod_ros.imaging.video_decoding import (
    DecodedVideoMessage,
    convert_video_frame,
    get_luma_plane,
)
from rasod_ros.parameters import Palette

# ROS names a Bayer pattern by its first row; OpenCV by the second row's second and third pixels.
_BAYER_CONVERSIONS = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_PLANAR_CONVERSIONS = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
# Encoding -> the size of its planes, in halves of the luma plane.
_PLANAR_HALF_COUNTS = {"nv12": 3, "nv21": 3, "nv24": 6}
# BT.601 with limited range, as in OpenCV's other YUV conversions. The last column is the offset.
_YUV_TO_RGB = np.array(
    [[1.164, 0, 1.596, -222.912], [1.164, -0.391, -0.813, 135.488], [1.164, 2.018, 0, -276.928]]
)
# A thermal image that was reduced from 16 to 8 bits is unusable if the central 80% of its pixels
# span fewer levels.
_MIN_REDUCED_LEVEL_COUNT = 12
# Encoding prefix -> (channel count, OpenCV conversion to RGB).
_CHANNEL_LAYOUTS = {
    "mono": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER_CONVERSIONS.items()},
}
_OPENCV_DTYPES = {
    "8u": "u1",
    "8s": "i1",
    "16u": "u2",
    "16s": "i2",
    "32s": "i4",
    "32f": "f4",
    "64f": "f8",
}

# Encoding -> (NumPy dtype code, channel count, OpenCV conversion to RGB).
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{
        f"{prefix}{bits}": (f"u{bits // 8}", *layout)
        for prefix, layout in _CHANNEL_LAYOUTS.items()
        for bits in (8, 16)
    },
    **{f"{depth}c1": (dtype_code, 1, None) for depth, dtype_code in _OPENCV_DTYPES.items()},
    # These encodings specify no channel order, so OpenCV's default, BGR, is assumed.
    **{f"{bits}uc3": (f"u{bits // 8}", *_CHANNEL_LAYOUTS["bgr"]) for bits in (8, 16)},
    **{f"{bits}uc4": (f"u{bits // 8}", *_CHANNEL_LAYOUTS["bgra"]) for bits in (8, 16)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{encoding: ("u1", 1, code) for encoding, code in _PLANAR_CONVERSIONS.items()},
    "nv24": ("u1", 1, None),
}


def infer_encoding(image: Image) -> str:
    """Return the ROS encoding that matches the dtype and shape of a grayscale or RGB `image`."""
    dtype_kind, bits = image.dtype.kind, 8 * image.dtype.itemsize
    if dtype_kind == "u":
        return f"{'mono' if image.ndim == 2 else 'rgb'}{bits}"
    return f"{bits}{'F' if dtype_kind == 'f' else 'S'}C1"


def decode_image_message(message: Any, thermal_palette: Palette | None = None) -> Image:
    """Decode `message` to H×W, or to H×W×3 in RGB order.

    The result keeps the message's bit depth and may share its memory.

    Args:
        message: An Image, a CompressedImage, or the result of `VideoDecoder.unpack_message`.
        thermal_palette: The palette if `message` is from a thermal camera. Unless it is `rainbow`,
            YUV decodes to its luma plane, and InfiRay's double-height YUYV to uint16.

    Raises:
        FrameError: The encoding is unsupported, the data is inconsistent with the size fields, or
            compression has removed a thermal image's levels.
    """
    as_luma = thermal_palette not in (None, "rainbow")
    if isinstance(message, DecodedVideoMessage):
        image = _decode_video_frame(message)
    elif not (data := memoryview(message.data).cast("B")):
        raise FrameError("the message has no data")
    elif not hasattr(message, "format"):
        return _decode_raw_image(message, as_luma)
    elif "zstd" in message.format.lower():
        return _decode_raw_image(unpack_zstd_payload(data), as_luma)
    else:
        image = _decode_compressed_data(message.format.lower(), data)
    if thermal_palette is not None:
        _check_levels_preserved(image, message.format)
    return image


def _decode_raw_image(message: Any, as_luma: bool) -> Image:
    data = memoryview(message.data)
    encoding, width, height = message.encoding.lower(), int(message.width), int(message.height)
    if encoding not in _ENCODINGS:
        raise FrameError(
            f"unknown encoding {message.encoding[:40]!r}; publish rgb8, mono8 or mono16"
        )
    check_image_size(width, height)
    dtype_code, channel_count, conversion = _ENCODINGS[encoding]
    dtype = np.dtype(dtype_code).newbyteorder(">" if message.is_bigendian else "<")
    is_subsampled = encoding in _PLANAR_CONVERSIONS
    if (channel_count == 2 and width % 2) or (is_subsampled and (width % 2 or height % 2)):
        raise FrameError(f"{encoding} needs an even size, not {width}x{height}")
    half_count = _PLANAR_HALF_COUNTS.get(encoding, 2)
    row_count = height * half_count // 2
    row_bytes = width * channel_count * dtype.itemsize
    step = int(message.step) or row_bytes
    if step * height == data.nbytes and step * 2 // half_count >= row_bytes:
        # Some drivers include the chroma plane in `step`.
        step = step * 2 // half_count
    if step < row_bytes:
        raise FrameError(f"step {step} is less than a row of {width} {encoding} pixels")
    if data.nbytes < step * (row_count - 1) + row_bytes:
        raise FrameError(
            f"truncated: {data.nbytes} bytes for {width}x{height} {encoding}, step {step}"
        )
    if data.nbytes >= 2 * step * row_count:
        raise FrameError(
            f"{data.nbytes} bytes are too many for {width}x{height} {encoding}, step {step}"
        )
    strides = (step, channel_count * dtype.itemsize, dtype.itemsize)
    view = np.ndarray((row_count, width, channel_count), dtype, data, strides=strides)
    image = np.require(view[..., 0] if channel_count == 1 else view, dtype_code, ["C", "A"])
    if as_luma and channel_count == 2:
        words = image.view("<u2")[..., 0]
        if conversion == cv2.COLOR_YUV2RGB_YUY2 and has_temperature_plane(words):
            return words
        return cv2.extractChannel(image, int(conversion == cv2.COLOR_YUV2RGB_UYVY))
    if as_luma and encoding in _PLANAR_HALF_COUNTS:
        return image[:height]
    if encoding == "nv24":
        # A chroma row is twice as long as a luma row, and its padding is at its end.
        chroma_rows = np.frombuffer(data, np.uint8)[step * height :]
        if len(chroma_rows) < 2 * (step * (height - 1) + width):
            raise FrameError(f"truncated: {data.nbytes} bytes for {width}x{height} nv24")
        chroma = np.ndarray((height, width, 2), np.uint8, chroma_rows, strides=(2 * step, 2, 1))
        return cv2.transform(np.dstack([image[:height], chroma]), _YUV_TO_RGB)
    return image if conversion is None else _convert_color(image, conversion)


def _decode_compressed_data(format_string: str, data: memoryview) -> Image:
    if "compresseddepth" in format_string:
        return decode_depth_payload(format_string, data)
    image = decompress_image(data)
    # The format is "SOURCE; CODEC compressed TARGET". Without a TARGET, as for TIFF, the encoder
    # received the pixels in the SOURCE encoding.
    source_encoding, _, description = format_string.partition(";")
    stored_encoding = description.partition("compressed")[2].strip() or source_encoding
    if image.ndim == 2:
        return _demosaic_image(image, stored_encoding)
    # OpenCV's encoders assume BGR. JPEG and PNG have always been converted to it.
    if "compressed rgb" in description or ("tiff" in description and stored_encoding[:3] == "rgb"):
        return _convert_color(image, cv2.COLOR_BGR2RGB)
    return image


def _decode_video_frame(message: DecodedVideoMessage) -> Image:
    # ffmpeg_image_transport's format is "CODEC;PIXEL_FORMAT;STORED_ENCODING;SOURCE_ENCODING". It
    # stores a single-channel encoding in the luma plane.
    stored_encoding = "".join(message.format.lower().split(";")[2:3])
    if stored_encoding.startswith(("mono", "bayer")):
        return _demosaic_image(get_luma_plane(message.frame), stored_encoding)
    return convert_video_frame(message.frame)


def _demosaic_image(image: Image, encoding: str) -> Image:
    """Convert the H×W `image` to RGB if `encoding` is a Bayer pattern; otherwise return it."""
    match = re.match(r"bayer_([rgb]{4})", encoding)
    if match and match[1] in _BAYER_CONVERSIONS and image.dtype in (np.uint8, np.uint16):
        return _convert_color(image, _BAYER_CONVERSIONS[match[1]])
    return image


def _check_levels_preserved(image: Image, format_string: str) -> None:
    """Raise `FrameError` if `image` is 16-bit thermal that an 8-bit codec has flattened."""
    match = re.search("mono16|16[us]c1", format_string, re.IGNORECASE)
    if match and image.dtype == np.uint8:
        low, high = np.percentile(image[::4, ::4], (10, 90))
        if high - low < _MIN_REDUCED_LEVEL_COUNT:
            codec = "JPEG" if "jp" in format_string else "video"
            raise FrameError(
                f"{match[0]} has lost its levels in 8-bit {codec}; use the raw topic, or "
                "/compressed with the publisher's image_raw.compressed.format set to png"
            )


def _convert_color(image: Image, conversion: int) -> Image:
    height, width = image.shape[:2]
    if conversion in _BAYER_CONVERSIONS.values() and min(width, height) < 3:
        raise FrameError(f"a Bayer image needs at least 3x3 pixels, not {width}x{height}")
    return cv2.cvtColor(image, conversion)
