import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.serialization import deserialize_message, serialize_message

from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.ros.serialized_images import SERIALIZING_BUILDER, view_serialized_message
from rasod_ros.sensors.frames import Header, get_stamp_ns

RNG = np.random.default_rng(0)
IMAGES = [
    RNG.integers(0, 256, (5, 7, 3), np.uint8),
    RNG.integers(0, 256, (6, 10), np.uint8)[:, 1::3],
    RNG.integers(0, 2**16, (3, 3), np.uint16),
    RNG.random((2, 3)),
]
# The lengths cover each amount of padding.
HEADERS = [Header(1_700_000_000_123_456_789, name) for name in ("", "a", "ab", "abc", "kamera_ö")]


@pytest.mark.parametrize("method_name", ["build_image", "build_compressed_image"])
def test_rclpy_reads_serialized_output_as_the_message_that_it_would_have_sent(method_name):
    for header in HEADERS:
        for image in IMAGES if method_name == "build_image" else IMAGES[:2]:
            expected = getattr(MESSAGE_BUILDER, method_name)(image, header)
            serialized_message = getattr(SERIALIZING_BUILDER, method_name)(image, header)
            assert deserialize_message(serialized_message, type(expected)) == expected


def test_view_of_rclpy_message_decodes_to_the_same_image_without_a_copy():
    for header in HEADERS:
        for image in IMAGES:
            data = serialize_message(MESSAGE_BUILDER.build_image(image, header))
            view = view_serialized_message(data, "sensor_msgs/msg/Image")
            assert Header(get_stamp_ns(view), view.header.frame_id) == header
            decoded_image = decode_image_message(view)
            np.testing.assert_array_equal(decoded_image, image)
            if image.itemsize <= 4:
                assert np.shares_memory(decoded_image, np.frombuffer(data, np.uint8))


def test_truncated_message_is_rejected_as_a_frame():
    data = SERIALIZING_BUILDER.build_image(IMAGES[0], HEADERS[1])
    for length in range(0, len(data), 7):
        with pytest.raises(FrameError):
            decode_image_message(view_serialized_message(data[:length], "sensor_msgs/msg/Image"))
