"""The node's outputs that depend on tracks or on depth, and the compressed image topics."""

from importlib.util import find_spec

import numpy as np
import pytest

from tests.ros.harness import IMAGE_SIZE, open_harness

# isort: split
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.ros.messages import MESSAGE_BUILDER, import_message_class
from rasod_ros.sensors.frames import Header, get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel


@pytest.fixture(scope="module")
def harness(ros_session):
    with open_harness(
        *("-r", "saliency/overlay:=view"),
        native_input_size=True,
        max_rate=5,
        detections=find_spec("vision_msgs") is not None,
    ) as harness:
        yield harness


@pytest.fixture(scope="module")
def depth_frame(harness):
    """Publish depth and camera_info with each RGB frame; return the list that holds the depth."""
    width, height = IMAGE_SIZE
    images = [np.full((height, width), 2500, np.uint16)]
    intrinsics = [200.0, 0.0, 79.5, 0.0, 200.0, 59.5, 0.0, 0.0, 1.0]
    info_publisher = harness.client_node.create_publisher(CameraInfo, "rgb/camera_info", 5)
    depth_publisher = harness.client_node.create_publisher(Image, "depth/image_raw", 5)
    publish_rgb = harness.publish_functions["rgb"]

    def publish_all(message):
        info_publisher.publish(CameraInfo(width=width, height=height, k=intrinsics))
        header = Header(get_stamp_ns(message), message.header.frame_id)
        for image in list(images):
            depth_publisher.publish(MESSAGE_BUILDER.build_image(image, header))
        publish_rgb(message)

    harness.publish_functions["rgb"] = publish_all
    return images


def test_compressed_topics_match_and_follow_a_remapping(harness):
    harness.subscribe("saliency/compressed", CompressedImage)
    harness.subscribe("view/compressed", CompressedImage)
    message = harness.wait_for_message("saliency/compressed")
    harness.wait_until(
        lambda: get_stamp_ns(message) in harness.get_received_stamps("saliency"), "the raw map"
    )
    raw_messages = {get_stamp_ns(raw): raw for raw in list(harness.received_messages["saliency"])}
    expected = decode_image_message(raw_messages[get_stamp_ns(message)])
    assert message.format == "mono8; png compressed "
    assert np.array_equal(decode_image_message(message), expected)
    assert harness.wait_for_message("view/compressed").format == "bgr8; jpeg compressed bgr8"


def test_target_id_changes_while_running(harness):
    with harness.override_parameter("target_id", 999, -1):
        harness.wait_for_frame_statuses(
            lambda statuses: "999" in statuses["target"].values.get("reason", "")
        )
    harness.wait_for_frame_statuses(lambda statuses: "id" in statuses["target"].values)


@pytest.mark.parametrize(
    ("topic", "message_type", "get_depths"),
    [
        (
            "saliency/detections_3d",
            "vision_msgs/msg/Detection3DArray",
            lambda message: [detection.bbox.center.position.z for detection in message.detections],
        ),
        (
            "saliency/markers",
            "visualization_msgs/msg/MarkerArray",
            lambda message: [marker.pose.position.z for marker in message.markers[1:]],
        ),
    ],
)
def test_optional_3d_messages(harness, depth_frame, topic, message_type, get_depths):
    pytest.importorskip(message_type.partition("/")[0])
    harness.subscribe(topic, import_message_class(message_type))
    assert set(get_depths(harness.wait_for_message(topic, get_depths))) == {2.5}


def test_invalid_or_stopped_depth_ends_only_the_3d_outputs(harness, depth_frame):
    harness.subscribe("saliency/target/point", PointStamped)
    assert harness.wait_for_message("saliency/target/point").point.z == pytest.approx(2.5)
    for images, substring in (([depth_frame[0].astype(np.uint8)], "16UC1"), ([], "within")):
        depth_frame[:] = images
        harness.wait_for_status("depth", DiagnosticLevel.WARN, substring)
        harness.wait_for_frame_statuses(
            lambda statuses: {"id", "distance_m"} & statuses["target"].values.keys() == {"id"}
        )
