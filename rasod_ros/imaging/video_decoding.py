"""Decoding of inter-frame video: H.264, H.265, VP9 and AV1 packets in messages.

PyAV is imported on first use, because loading FFmpeg delays the start of every command.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import MAX_PIXELS, Image

# FFmpeg decoder -> the codec and encoder names by which publishers refer to it.
_CODEC_PATTERNS = {
    "h264": re.compile(r"[hx]\.?264"),
    "hevc": re.compile(r"[hx]\.?265|hevc"),
    "vp9": re.compile("vp9"),
    "libdav1d": re.compile("av1"),
}
# Parameter sets and reordered frames produce no output for a few packets; more is a fault.
_MAX_PENDING_PACKET_COUNT = 8
_MAX_HEADER_COUNT = 64
_GRAY_FORMAT_PATTERN = re.compile(r"gray(\d+[lb]e)?")


@dataclass(frozen=True)
class DecodedVideoMessage:
    """A decompressed video frame whose color conversion is left to `decode_image_message`."""

    header: Any
    """The header of the packet that contained the frame."""
    format: str
    frame: Any
    """An `av.VideoFrame`."""


def get_message_encoding(message: Any) -> str:
    """Return the `format` of `message` if it has that field, and otherwise its `encoding`."""
    return str(message.format if hasattr(message, "format") else message.encoding)


def is_video_type(message: Any) -> bool:
    """Return whether `message`, an instance or an rclpy class, can hold only video."""
    # Only FFMPEGPacket has `pts`, and only foxglove's CompressedVideo has `timestamp`.
    return hasattr(message, "pts") or hasattr(message, "timestamp")


def is_video_packet(message: Any) -> bool:
    """Return whether `message` can be decoded only in sequence, by a `VideoDecoder`."""
    return is_video_type(message) or bool(_find_decoder_name(get_message_encoding(message)))


class VideoDecoder:
    """Holds the codec state of one topic. It must receive every message, in order."""

    def __init__(self) -> None:
        self._context: Any = None
        self._decoder_name = ""
        self._headers: dict[int, Any] = {}
        self._packet_count = self._pending_packet_count = 0

    def unpack_message(self, message: Any) -> Any:
        """Return the argument for `decode_image_message`, or None if no frame is complete yet.

        A `message` that is not a video packet is returned unchanged.

        Raises:
            FrameError: The codec is unsupported, or several packets in a row produced no frame.
        """
        if not is_video_packet(message):
            return message
        format_string = get_message_encoding(message)
        self._packet_count += 1
        self._headers[self._packet_count] = _get_header(message)
        self._headers.pop(self._packet_count - _MAX_HEADER_COUNT, None)
        for frame in reversed(self._decode_packet(format_string, memoryview(message.data))):
            if not frame.is_corrupt and (header := self._headers.get(frame.pts)):
                self._pending_packet_count = 0
                return DecodedVideoMessage(header, format_string, frame)
        self._pending_packet_count += 1
        if self._pending_packet_count > _MAX_PENDING_PACKET_COUNT:
            raise FrameError(
                f"the {self._decoder_name} stream cannot be decoded until its next keyframe; "
                "if this lasts, lower the encoder's gop_size"
            )
        return None

    def _decode_packet(self, format_string: str, data: memoryview) -> list[Any]:
        import av

        if not (decoder_name := _find_decoder_name(format_string)):
            raise FrameError(f"unknown video codec {format_string[:40]!r}; publish h264 or h265")
        if decoder_name != self._decoder_name:
            self._decoder_name = decoder_name
            self._context = av.CodecContext.create(decoder_name, "r")
            # Frame threads would delay the output by one frame each.
            self._context.thread_count = 1
            self._context.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
        # An empty packet would signal the end of the stream.
        if not data.nbytes:
            return []
        # Unlike a wrapped buffer, an allocated packet has the padding that FFmpeg reads.
        packet = av.Packet(data.nbytes)
        packet.update(data.tobytes())
        packet.pts = self._packet_count
        try:
            return self._context.decode(packet)
        except av.FFmpegError:
            return []


def convert_video_frame(frame: Any) -> Image:
    """Convert the PyAV `frame` to H×W or RGB H×W×3. Over 8 bits, the result is uint16."""
    if _GRAY_FORMAT_PATTERN.fullmatch(frame.format.name):
        return get_luma_plane(frame)
    if frame.format.components[0].bits > 8:
        return frame.to_ndarray(format="rgb48le")
    return frame.to_ndarray(format="rgb24")


def get_luma_plane(frame: Any) -> Image:
    """Copy the first plane of a gray or planar YUV PyAV `frame`, without scaling its values."""
    dtype = np.dtype("u2" if frame.format.components[0].bits > 8 else "u1")
    stored_dtype = dtype.newbyteorder(">" if frame.format.is_big_endian else "<")
    plane, shape = frame.planes[0], (frame.height, frame.width)
    strides = (abs(plane.line_size), dtype.itemsize)
    rows = np.ndarray(shape, stored_dtype, plane, strides=strides)
    return (rows if plane.line_size > 0 else rows[::-1]).astype(dtype)


@lru_cache(maxsize=16)
def _find_decoder_name(format_string: str) -> str:
    lowercase = format_string.lower()
    return next((name for name, regex in _CODEC_PATTERNS.items() if regex.search(lowercase)), "")


def _get_header(message: Any) -> Any:
    if hasattr(message, "header"):
        return message.header
    return SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)
