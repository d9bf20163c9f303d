"""The names of image_transport's plugins, and the payloads of zstd and compressedDepth."""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.compression import decompress_image
from rasod_ros.imaging.types import Array, Image, check_image_size

TRANSPORTS = ("compressed", "zstd", "compressedDepth", "ffmpeg", "foxglove", "theora")
"""The suffixes of a raw topic's compressed variants, in order of preference."""

FFMPEG_PACKET_TYPE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE_VIDEO_TYPE = "foxglove_msgs/msg/CompressedVideo"

# Height, width, is_bigendian, step and the length of the encoding.
_ZSTD_HEADER = struct.Struct("<IIBII")
_MAX_BYTES_PER_PIXEL, _MAX_ROW_PADDING = 32, 4096
# An enumerator and the two coefficients of inverse depth.
_DEPTH_HEADER = struct.Struct("<iff")
_RVL_HEADER = struct.Struct("<II")
_MAX_RVL_BYTES_PER_PIXEL = 4


def remove_transport_suffix(topic: str) -> str:
    """Return the name of the raw topic of which `topic` is a variant, or else `topic`."""
    base_topic, _, suffix = topic.rpartition("/")
    return base_topic if base_topic and suffix in TRANSPORTS else topic


def unpack_zstd_payload(data: memoryview) -> Any:
    """Return the fields of the Image in `data`. Despite its name, this transport uses gzip.

    Raises:
        FrameError: `data` is corrupt, or declares a size over the limit.
    """
    if len(data) < _ZSTD_HEADER.size:
        raise FrameError("the zstd image is truncated")
    height, width, is_bigendian, step, encoding_length = _ZSTD_HEADER.unpack_from(data)
    check_image_size(width, height)
    if not 0 < step <= width * _MAX_BYTES_PER_PIXEL + min(_MAX_ROW_PADDING, 64 * width):
        raise FrameError(f"the zstd image has step {step} for width {width}")
    payload_offset = _ZSTD_HEADER.size + encoding_length
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        # Planar YUV has up to three times `height` rows.
        pixels = decompressor.decompress(data[payload_offset:], 3 * step * height + 1)
    except zlib.error:
        pixels = b""
    if not decompressor.eof:
        raise FrameError("the zstd image is truncated or corrupt")
    encoding = str(data[_ZSTD_HEADER.size : payload_offset], "ascii", "replace")
    return SimpleNamespace(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=is_bigendian,
        step=step,
        data=pixels,
    )


def decode_depth_payload(format_string: str, data: memoryview) -> Image:
    """Decode the compressedDepth `data` of the lowercase `format_string` to uint16 or float32.

    Raises:
        FrameError: `data` is corrupt, or the transport discarded every pixel.
    """
    if len(data) < _DEPTH_HEADER.size + _RVL_HEADER.size:
        raise FrameError("the compressedDepth image is truncated")
    _, numerator, offset = _DEPTH_HEADER.unpack_from(data)
    payload = data[_DEPTH_HEADER.size :]
    image = _decode_rvl(payload) if format_string.endswith("rvl") else decompress_image(payload)
    if not image.any():
        raise FrameError(
            "compressedDepth discarded every pixel as over its depth_max; raise the publisher's "
            "compressedDepth.depth_max, or use the raw topic"
        )
    if not format_string.startswith("32"):
        return image
    with np.errstate(all="ignore"):
        values = np.float32(numerator) / (image.astype(np.float32) - np.float32(offset))
    values[image == 0] = np.nan
    return values


def _decode_rvl(payload: memoryview) -> Image:
    """Decode RVL: repeatedly a count of zeros, a count of values, and their zigzag differences."""
    width, height = _RVL_HEADER.unpack_from(payload)
    check_image_size(width, height)
    pixel_count = width * height
    stream = payload[_RVL_HEADER.size :][: _MAX_RVL_BYTES_PER_PIXEL * pixel_count + 8]
    numbers = _decode_nibble_integers(stream)
    image = np.zeros(pixel_count, np.uint16)
    value_mask, difference_mask = np.zeros(pixel_count, bool), np.zeros(len(numbers), bool)
    pixel_index = number_index = 0
    while pixel_index < pixel_count and number_index + 2 <= len(numbers):
        zero_count, value_count = numbers[number_index : number_index + 2].tolist()
        if not zero_count + value_count:
            break
        pixel_index += zero_count + value_count
        number_index += 2 + value_count
        value_mask[pixel_index - value_count : pixel_index] = True
        difference_mask[number_index - value_count : number_index] = True
    if pixel_index != pixel_count or number_index > len(numbers):
        raise FrameError("the compressedDepth image is truncated or corrupt")
    zigzag = numbers[difference_mask]
    image[value_mask] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return image.reshape(height, width)


def _decode_nibble_integers(stream: memoryview) -> Array:
    """Decode integers of 3 bits per nibble, low bits first; a nibble's high bit continues one."""
    word_bytes = np.frombuffer(stream, "<u4", len(stream) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([word_bytes >> 4, word_bytes & 15], axis=1).ravel()
    end_indices = np.flatnonzero(nibbles < 8)
    lengths = np.diff(end_indices, prepend=-1)
    numbers = np.zeros(len(end_indices), np.int64)
    # Nine nibbles hold any count up to the pixel limit.
    for index in range(min(lengths.max(initial=0), 9)):
        selected = lengths > index
        numbers[selected] = numbers[selected] << 3 | nibbles[end_indices[selected] - index] & 7
    return numbers
