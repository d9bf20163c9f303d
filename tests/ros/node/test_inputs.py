"""Remapping, QoS, compressed topics and message loss."""

import contextlib
import itertools
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.ros.harness import get_scene_frames, open_harness

# isort: split
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from rasod_ros.dds import get_profile_variable, select_profile
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.sensors.status import DiagnosticLevel
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.transports import encode_video, make_zstd_message


@pytest.fixture(scope="module")
def harness(ros_session):
    """Return a harness whose node subscribes under cam/, which has no publisher yet."""
    overrides = {
        "qos_overrides.{ns}/cam/ir.subscription.reliability": "reliable",
        "qos_overrides.{ns}/saliency/mask.publisher.reliability": "best_effort",
    }
    remappings = ("-r", "rgb/image_raw:=cam/color", "-r", "thermal/image_raw:=cam/ir")
    with open_harness(*remappings, **overrides) as harness:
        harness.wait_for_status("rgb", DiagnosticLevel.ERROR, "nothing publishes")
        yield harness


@contextlib.contextmanager
def redirect_camera(
    harness, camera, topic, qos, message_type=Image, convert_message=lambda message: message
):
    publisher = harness.client_node.create_publisher(message_type, topic, qos)
    original_function = harness.publish_functions[camera]
    harness.publish_functions[camera] = lambda message: publisher.publish(convert_message(message))
    try:
        yield
    finally:
        harness.publish_functions[camera] = original_function
        sent_count = len(harness.sent_stamps_ns)
        harness.wait_until(
            lambda: len(harness.sent_stamps_ns) > sent_count + 1, "the last frame to be sent"
        )
        harness.client_node.destroy_publisher(publisher)
    harness.wait_for_status(camera, DiagnosticLevel.ERROR, "nothing publishes")


def encode_jpeg(message):
    data = cv2.imencode(".jpg", decode_image_message(message)[..., ::-1])[1].tobytes()
    return CompressedImage(header=message.header, format="rgb8; jpeg compressed bgr8", data=data)


def encode_png16(message):
    data = cv2.imencode(".png", decode_image_message(message) + np.uint16(7000))[1].tobytes()
    return CompressedImage(header=message.header, format="mono16; png compressed", data=data)


@pytest.mark.parametrize("reliability", ["best_effort", "reliable"])
def test_subscription_reliability_matches_publisher(harness, reliability):
    qos = QoSProfile(depth=5, reliability=ReliabilityPolicy[reliability.upper()])
    with redirect_camera(harness, "rgb", "cam/color", qos):
        harness.wait_until(
            lambda: harness.get_status_value("rgb", "qos") == reliability, "the QoS to match"
        )
        harness.wait_for_message()


def test_incompatible_qos_override_is_reported(harness):
    with redirect_camera(harness, "thermal", "cam/ir", qos_profile_sensor_data):
        harness.wait_for_status("thermal", DiagnosticLevel.ERROR, "incompatible QoS")


def test_publisher_qos_override_is_applied(harness):
    (publisher_info,) = harness.client_node.get_publishers_info_by_topic("saliency/mask")
    assert publisher_info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_compressed_topics_are_discovered_and_paired(harness):
    with (
        redirect_camera(harness, "rgb", "cam/color/compressed", 5, CompressedImage, encode_jpeg),
        redirect_camera(harness, "thermal", "cam/ir/compressed", 5, CompressedImage, encode_png16),
    ):
        harness.wait_until_all_ok()
        assert harness.get_status_value("thermal", "encoding") == "mono16; png compressed"
        assert harness.get_status_value("rgb", "topic").endswith("/cam/color/compressed")
        saliency = decode_image_message(harness.wait_for_message())
        assert saliency.shape == get_scene_frames()[0].mask.shape


@pytest.mark.parametrize("transport", ["compressed", "ffmpeg"])
def test_video_and_zstd_topics_are_discovered_and_paired(harness, transport):
    message_class, codec_field = CompressedImage, "format"
    if transport == "ffmpeg":
        message_class = pytest.importorskip("ffmpeg_image_transport_msgs.msg").FFMPEGPacket
        codec_field = "encoding"
    images = [frame.rgb for frame in get_scene_frames()[:10]]
    packets = itertools.cycle(encode_video(images))

    def encode_h264(message):
        return message_class(header=message.header, data=next(packets)[1], **{codec_field: "h264"})

    def encode_zstd(message):
        data = make_zstd_message(message).data.tobytes()
        return CompressedImage(header=message.header, format="zstd", data=data)

    with (
        redirect_camera(harness, "rgb", f"cam/color/{transport}", 5, message_class, encode_h264),
        redirect_camera(harness, "thermal", "cam/ir/zstd", 5, CompressedImage, encode_zstd),
    ):
        harness.wait_until_all_ok()
        assert harness.get_status_value("rgb", "encoding") == "h264"
        assert harness.get_status_value("thermal", "encoding") == "zstd"


def test_compressed_images_on_base_topic_are_accepted(harness):
    with redirect_camera(harness, "thermal", "cam/ir", 5, CompressedImage, encode_png16):
        harness.wait_for_status("thermal", DiagnosticLevel.OK)


def test_non_image_message_type_is_reported(harness):
    with redirect_camera(harness, "rgb", "cam/color", 5, Header, lambda message: message.header):
        harness.wait_for_status(
            "rgb", DiagnosticLevel.ERROR, "is a std_msgs/msg/Header, not an image"
        )


def test_message_loss_is_reported_with_dds_profile_hint(harness, tmp_path):
    """The publisher's shared-memory segment has Fast DDS's default size, 512 KiB."""
    profile_path = tmp_path / "default.xml"
    profile_path.write_text(
        get_resource_path("config/fastdds_local.xml").read_text().replace("67108864", "524288")
    )
    script = f"""
import array, time, rclpy, rclpy.qos, sensor_msgs.msg as msg
rclpy.init()
node = rclpy.create_node("driver", namespace="{harness.client_node.get_namespace()}")
publisher = node.create_publisher(msg.Image, "cam/color", rclpy.qos.qos_profile_sensor_data)
while rclpy.ok():
    for size in (256, 2048):
        data = array.array("B", bytes(3 * size * size))
        publisher.publish(msg.Image(width=size, height=size, encoding="rgb8", data=data))
        time.sleep(0.05)
"""
    profile_variable = get_profile_variable(os.environ)
    environment = os.environ | {profile_variable: str(profile_path)}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as driver_process:
        try:
            status = harness.wait_for_status(
                "rgb", DiagnosticLevel.WARN, "frames are lost in transport"
            )
        finally:
            driver_process.terminate()
    assert int(status.values["lost in transport"]) >= 3
    assert status.message.endswith(f"export {profile_variable}={select_profile(os.environ)}")


def test_remapping_rules_are_applied_once(start_harness):
    """RGB is remapped onto thermal's default names, which have remapping rules of their own."""
    harness = start_harness(
        *("-r", "rgb/image_raw:=thermal/image_raw"),
        *("-r", "thermal/image_raw:=ir/image_raw"),
        *("-r", "thermal/camera_info:=ir/calibration"),
        undistort=True,
    )
    client_node = harness.client_node
    # A best-effort publisher connects only if the QoS is also looked up under the right name.
    harness.publish_functions = {
        "rgb": harness.publish_functions["thermal"],
        "thermal": client_node.create_publisher(
            Image, "ir/image_raw", qos_profile_sensor_data
        ).publish,
    }
    for camera in ("rgb", "thermal"):
        harness.wait_for_status(camera, substring="not undistorted: no camera_info was received")
    statuses = harness.node_process.diagnostics
    assert (statuses["rgb"].hardware_id, statuses["rgb"].values["qos"]) == ("rgb", "reliable")
    assert statuses["thermal"].hardware_id == "thermal"
    namespace = client_node.get_namespace()
    expected_topics = {"thermal/image_raw", "thermal/camera_info", "ir/image_raw", "ir/calibration"}
    expected_topics.add("depth/image_raw")
    subscribed_topics = client_node.get_subscriber_names_and_types_by_node("rasod", namespace)
    assert {
        topic.removeprefix(f"{namespace}/") for topic, _ in subscribed_topics
    } == expected_topics
    assert client_node.get_node_names_and_namespaces().count(("rasod", namespace)) == 1
    assert harness.get_state() == "active"
