"""Encoders for the payloads of image_transport's plugins."""

import dataclasses
import gzip
import struct
from fractions import Fraction
from itertools import groupby

import av
import numpy as np

from rasod_ros.data.bag.messages import make_message
from rasod_ros.imaging.transports import FFMPEG_PACKET_TYPE, FOXGLOVE_VIDEO_TYPE
from tests.helpers.messages import make_compressed_message


def make_zstd_message(image):
    """Return the CompressedImage that the zstd transport publishes for the Image `image`."""
    encoding = image.encoding.encode()
    fields = (image.height, image.width, image.is_bigendian, image.step, len(encoding))
    data = struct.pack("<IIBII", *fields) + encoding + gzip.compress(image.data.tobytes(), 1)
    return dataclasses.replace(make_compressed_message(data, "zstd"), header=image.header)


def make_depth_message(payload, image_format, coefficients=(0.0, 0.0)):
    """Return a compressedDepth message of the PNG or RVL bytes `payload`."""
    return make_compressed_message(struct.pack("<iff", 0, *coefficients) + payload, image_format)


def encode_rvl(counts):
    """Encode the uint16 image `counts` as RVL, preceded by its size."""
    numbers, previous, zero_count = [], 0, 0
    for is_nonzero, run in groupby(counts.ravel().tolist(), bool):
        values = list(run)
        if is_nonzero:
            differences = np.diff(values, prepend=previous).tolist()
            numbers += [
                zero_count,
                len(values),
                *(2 * abs(delta) - (delta < 0) for delta in differences),
            ]
            previous = values[-1]
        zero_count = 0 if is_nonzero else len(values)
    digits = ""
    for number in numbers + ([zero_count, 0] if zero_count else []):
        *continued, last = (int(digit) for digit in reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in continued) + str(last)
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *counts.shape[::-1]) + words.astype("<u4").tobytes()


def encode_video(images, encoder_name="libx264", *, has_b_frames=False):
    """Return (frame index, packet bytes) for the RGB `images`, with a keyframe every 10."""
    encoder = av.CodecContext.create(encoder_name, "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, 30), 10
    is_x265 = encoder_name == "libx265"
    parameters = {"x265-params": "log-level=none:scenecut=0"} if is_x265 else {"sc_threshold": "0"}
    encoder.options = {"crf": "12", **parameters}
    encoder.options |= {} if has_b_frames else {"tune": "zerolatency"}
    packets = []
    for index, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + encoder.encode(None)]


def make_video_message(transport, header, codec, packet):
    """Wrap the bytes `packet` in the message type of `transport`."""
    data = np.frombuffer(packet, np.uint8)
    if transport == "ffmpeg":
        return make_message(FFMPEG_PACKET_TYPE, header, 0, 0, codec, 0, 0, False, data)
    if transport == "foxglove":
        return make_message(FOXGLOVE_VIDEO_TYPE, header.stamp, header.frame_id, data, codec)
    return dataclasses.replace(make_compressed_message(packet, codec), header=header)
