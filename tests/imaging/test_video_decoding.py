import contextlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.video_decoding import VideoDecoder
from tests.helpers.images import compute_mean_absolute_error
from tests.helpers.messages import make_header
from tests.helpers.transports import encode_video, make_video_message

TEXTURE = cv2.resize(np.random.default_rng(0).integers(20, 235, (4, 6, 3), np.uint8), (96, 64))
IMAGES = [np.roll(TEXTURE, 6 * index, axis=1) for index in range(14)]
PACKETS = encode_video(IMAGES)


def decode_packets(packets, transport="compressed", codec="h264"):
    """Return each decoded image by its stamp, which is the frame index."""
    decoder = VideoDecoder()
    messages = [
        decoder.unpack_message(make_video_message(transport, make_header(index), codec, packet))
        for index, packet in packets
    ]
    return {
        message.header.stamp.sec: decode_image_message(message)
        for message in filter(None, messages)
    }


@pytest.mark.parametrize(
    ("transport", "codec", "encoder_name", "has_b_frames"),
    [
        ("compressed", "h264", "libx264", False),
        ("compressed", "h264", "libx264", True),
        ("ffmpeg", "libx264", "libx264", False),
        ("ffmpeg", "hevc;yuv420p;bgr8;rgb8", "libx265", False),
        ("foxglove", "h265", "libx265", False),
    ],
)
def test_each_frame_has_its_own_stamp(transport, codec, encoder_name, has_b_frames):
    packets = encode_video(IMAGES, encoder_name, has_b_frames=has_b_frames)
    images = decode_packets(packets, transport, codec)
    assert list(images) == list(range(len(IMAGES) - 2 * has_b_frames))
    assert max(map(compute_mean_absolute_error, images.values(), IMAGES)) < 5


def test_stream_joined_late_starts_at_the_next_keyframe():
    assert list(decode_packets(PACKETS[4:])) == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("codec", "expected_message"), [("h264", "next keyframe"), ("prores", "unknown video codec")]
)
def test_undecodable_stream_raises_frame_error_with_cause(codec, expected_message):
    with pytest.raises(FrameError, match=expected_message):
        decode_packets(PACKETS[1:10], "ffmpeg", codec)


@given(
    st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 255)), max_size=4), st.integers(0, 9999)
)
def test_stream_recovers_from_a_corrupted_packet(corrupted_bytes, length):
    packet = bytearray(PACKETS[0][1])
    for index, value in corrupted_bytes:
        packet[index] = value
    decoder = VideoDecoder()
    for data in (bytes(packet[:length]), PACKETS[1][1], PACKETS[10][1]):
        with contextlib.suppress(FrameError):
            decoder.unpack_message(make_video_message("foxglove", make_header(0), "h264", data))
    for index, data in PACKETS[11:]:
        message = decoder.unpack_message(
            make_video_message("foxglove", make_header(index), "h264", data)
        )
    assert (
        compute_mean_absolute_error(decode_image_message(message), IMAGES[message.header.stamp.sec])
        < 5
    )
