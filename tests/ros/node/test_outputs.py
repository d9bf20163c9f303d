"""The node's outputs at the model's native input size and the default thresholds."""

import posixpath
from importlib.util import find_spec

import numpy as np
import pytest

from tests.ros.harness import IMAGE_SIZE, open_harness

# isort: split
from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.types import CAMERAS, get_other_camera
from rasod_ros.pipeline.topics import IMAGE_TOPICS
from rasod_ros.ros.messages import parse_diagnostic_array
from rasod_ros.sensors.frames import get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel
from tests.helpers.images import compute_iou, compute_mean_absolute_error

INTRINSICS = [200.0, 0.0, 79.5, 0.0, 200.0, 59.5, 0.0, 0.0, 1.0]
NESTED_IMAGE_TOPICS = (IMAGE_TOPICS.keys() - {"saliency"}) | {"saliency/image"}


def publish_latched_camera_info(harness, **fields):
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    width, height = IMAGE_SIZE
    camera_info = CameraInfo(
        width=width, height=height, k=INTRINSICS, distortion_model="plumb_bob", **fields
    )
    harness.client_node.create_publisher(CameraInfo, "rgb/camera_info", qos).publish(camera_info)


@pytest.fixture(scope="module")
def harness(ros_session):
    has_vision_msgs = find_spec("vision_msgs") is not None
    with open_harness(native_input_size=True, max_rate=5, detections=has_vision_msgs) as harness:
        for topic in NESTED_IMAGE_TOPICS:
            harness.subscribe(topic, Image)
        harness.subscribe("saliency/camera_info", CameraInfo)
        harness.subscribe("saliency/uncertainty/camera_info", CameraInfo)
        harness.subscribe("saliency/target", Vector3Stamped)
        if has_vision_msgs:
            from vision_msgs.msg import Detection2DArray

            harness.subscribe("saliency/detections", Detection2DArray)
        publish_latched_camera_info(harness)
        yield harness


@pytest.fixture(scope="module")
def outputs(harness):
    """Return every topic's message for one frame in which both cameras are OK."""
    messages_by_topic = {}

    def collect_complete_frame():
        received = {
            topic: {get_stamp_ns(message): message for message in list(messages)}
            for topic, messages in harness.received_messages.items()
        }
        for stamp_ns in set.intersection(*map(set, received.values())):
            statuses = parse_diagnostic_array(received["saliency/reliability"][stamp_ns])
            if not any(status.level for status in statuses.values()):
                messages_by_topic.update({topic: received[topic][stamp_ns] for topic in received})
        return messages_by_topic

    harness.wait_until(collect_complete_frame, "every output of one frame")
    return messages_by_topic


@pytest.fixture(scope="module")
def input_frame(harness, outputs):
    return harness.get_source_frame(outputs["saliency"])


def test_outputs_have_rgb_frame_id(outputs):
    assert {message.header.frame_id for message in outputs.values()} == {"rgb"}


def test_output_images_have_rgb_size_and_documented_encoding(outputs):
    for topic in IMAGE_TOPICS:
        message = outputs[topic]
        encoding = "bgr8" if topic == "saliency/overlay" else "mono8"
        assert (message.width, message.height, message.encoding) == (*IMAGE_SIZE, encoding)


@pytest.mark.parametrize(
    ("topic", "attribute"),
    {
        "saliency": "saliency",
        "saliency/uncertainty": "uncertainty",
        "saliency/uncertainty/rgb": "rgb_uncertainty",
        "saliency/uncertainty/thermal": "thermal_uncertainty",
        "saliency/modality_weight": "modality_weight",
    }.items(),
)
def test_map_equals_detector_output_times_255(outputs, input_frame, detector, topic, attribute):
    expected = getattr(detector(input_frame.rgb, input_frame.thermal), attribute)
    assert compute_mean_absolute_error(decode_image_message(outputs[topic]), 255 * expected) < 1


def test_mask_is_thresholded_saliency_and_overlaps_ground_truth(outputs, input_frame):
    mask = decode_image_message(outputs["saliency/mask"])
    assert set(np.unique(mask)) == {0, 255}
    assert compute_iou(decode_image_message(outputs["saliency"]), mask > 0) > 0.99
    assert compute_iou(mask, input_frame.mask) > 0.5


def test_reliability_reports_both_cameras_and_target(outputs, input_frame, detector):
    statuses = parse_diagnostic_array(outputs["saliency/reliability"])
    expected = detector(input_frame.rgb, input_frame.thermal).reliability
    for camera in CAMERAS:
        actual = float(statuses[camera].values["reliability"])
        assert actual == pytest.approx(getattr(expected, camera), abs=0.01)
    assert statuses["target"].values["present"] == "true"


def test_target_is_unit_ray_to_object_centroid(outputs, input_frame):
    ray = outputs["saliency/target"].vector
    pixel = np.reshape(INTRINSICS, (3, 3)) @ (ray.x / ray.z, ray.y / ray.z, 1)
    assert np.linalg.norm([ray.x, ray.y, ray.z]) == pytest.approx(1)
    assert pixel[:2] == pytest.approx(np.argwhere(input_frame.mask).mean(0)[::-1], abs=10)


def test_camera_info_is_sibling_of_each_image_as_image_transport_expects(harness, outputs):
    assert outputs["saliency/image"] == outputs["saliency"]
    for topic in NESTED_IMAGE_TOPICS:
        info = outputs[f"{posixpath.dirname(topic)}/camera_info"]
        assert (info.width, info.height, list(info.k)) == (*IMAGE_SIZE, INTRINSICS)
    # A camera driver in the same namespace may publish this topic.
    assert harness.client_node.count_publishers("camera_info") == 0


def test_detection_box_matches_ground_truth(outputs, input_frame):
    pytest.importorskip("vision_msgs")
    detection = outputs["saliency/detections"].detections[0]
    (top, left), (bottom, right) = np.percentile(np.argwhere(input_frame.mask), (0, 100), axis=0)
    box, center = detection.bbox, detection.bbox.center.position
    assert (center.x, center.y) == pytest.approx(((left + right) / 2, (top + bottom) / 2), abs=10)
    assert (box.size_x, box.size_y) == pytest.approx((right - left, bottom - top), abs=15)
    assert 0.5 < detection.results[0].hypothesis.score <= 1


def test_output_qos_is_reliable_and_volatile(harness, outputs):
    for topic in outputs:
        (publisher_info,) = harness.client_node.get_publishers_info_by_topic(topic)
        assert publisher_info.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        assert publisher_info.qos_profile.durability == DurabilityPolicy.VOLATILE


def test_target_is_not_published_without_an_object(harness, outputs):
    with harness.override_parameter("min_object_area", 1, restored_value=0.001):
        first_empty_frame = harness.wait_for_frame_statuses(
            lambda statuses: statuses["target"].values["present"] == "false"
        )
        harness.wait_for_message()
        last_target_stamp_ns = max(harness.get_received_stamps("saliency/target"))
        assert last_target_stamp_ns < get_stamp_ns(first_empty_frame)


def test_second_node_is_isolated_by_namespace_and_undistorts(harness, start_harness):
    second_harness = start_harness("-r", "saliency:=saliency/image", undistort=True)
    second_harness.set_faults(thermal="stop")
    second_harness.subscribe("saliency/camera_info", CameraInfo)
    publish_latched_camera_info(second_harness, d=[-0.2, 0.0, 0.0, 0.0, 0.0])
    info = second_harness.wait_for_message("saliency/camera_info")
    assert (list(info.d), list(info.p[:4])) == ([0] * 5, [*INTRINSICS[:3], 0])
    assert get_stamp_ns(info) in second_harness.sent_stamps_ns
    assert second_harness.client_node.count_publishers("saliency/image") == 1
    assert get_stamp_ns(harness.wait_for_message()) in harness.sent_stamps_ns
    second_harness.wait_for_status("thermal", substring="no frames")
    harness.wait_until_all_ok()


@pytest.mark.parametrize(
    ("camera", "fault_name", "label"), [("rgb", "dark", "dark"), ("thermal", "noise", "noisy")]
)
def test_only_degraded_camera_warns_at_default_threshold(harness, camera, fault_name, label):
    harness.wait_until_all_ok()
    harness.set_faults(**{camera: fault_name})
    harness.wait_for_status(camera, DiagnosticLevel.WARN, label)
    harness.wait_for_status(get_other_camera(camera), DiagnosticLevel.OK)
    harness.set_faults()
    harness.wait_until_all_ok()
