"""Image decoding and message construction, compared with cv_bridge."""

import cv2
import numpy as np
import pytest

cv_bridge = pytest.importorskip("cv_bridge", reason="needs a ROS 2 installation")

from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.sensors.frames import Header

BRIDGE = cv_bridge.CvBridge()
HEADER = Header(1_500_000_000, "camera")
BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")


def make_random_image(channel_count, dtype):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, channel_count)).astype(dtype)
    return pixels.squeeze() * (1 if dtype == "u1" else 101)


@pytest.mark.parametrize(
    ("encoding", "channel_count", "dtype"),
    [
        *((name, 3, "u1") for name in ("rgb8", "bgr8")),
        *((name, 4, "u1") for name in ("rgba8", "bgra8")),
        *((name, 3, "u2") for name in ("rgb16", "bgr16")),
        *((name, 2, "u1") for name in ("yuv422", "yuv422_yuy2")),
        *((f"bayer_{name}{8 * size}", 1, f"u{size}") for name in BAYER_PATTERNS for size in (1, 2)),
    ],
)
def test_color_decoding_matches_cv_bridge(encoding, channel_count, dtype):
    message = MESSAGE_BUILDER.build_image(make_random_image(channel_count, dtype), HEADER, encoding)
    expected = BRIDGE.imgmsg_to_cv2(message, "rgb8" if dtype == "u1" else "rgb16")
    assert np.array_equal(decode_image_message(message), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4", "f4"])
def test_single_channel_images_round_trip_through_cv_bridge(dtype):
    image = make_random_image(1, dtype)
    assert np.array_equal(decode_image_message(BRIDGE.cv2_to_imgmsg(image)), image)
    assert np.array_equal(BRIDGE.imgmsg_to_cv2(MESSAGE_BUILDER.build_image(image, HEADER)), image)


@pytest.mark.parametrize("image_format", ["jpg", "png"])
def test_compressed_decoding_matches_cv_bridge(image_format):
    image = cv2.resize(make_random_image(3, "u1"), (64, 48))
    message = BRIDGE.cv2_to_compressed_imgmsg(image, image_format)
    expected = BRIDGE.compressed_imgmsg_to_cv2(message)
    assert np.array_equal(decode_image_message(message)[..., ::-1], expected)


def test_cv_bridge_decodes_message_built_from_noncontiguous_array():
    image = make_random_image(3, "u1")[:, ::-2]
    message = MESSAGE_BUILDER.build_image(image, HEADER, "bgr8")
    assert np.array_equal(BRIDGE.imgmsg_to_cv2(message, "rgb8"), image[..., ::-1])
