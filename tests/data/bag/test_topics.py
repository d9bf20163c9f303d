import cv2
import numpy as np
import pytest

from rasod_ros.data.factory import open_bag
from rasod_ros.data.source import SourceSelection
from rasod_ros.errors import SourceError
from tests.helpers.bags import write_bag
from tests.helpers.messages import make_compressed_message, make_image_message

GRAY_IMAGE = np.full((8, 8), 90, np.uint8)
COLOR_IMAGE, RAW_IMAGE = np.dstack([GRAY_IMAGE] * 3), np.full((8, 8), 7000, np.uint16)
MESSAGES = {
    "rgb8": make_image_message(COLOR_IMAGE),
    "mono8": make_image_message(GRAY_IMAGE),
    "bayer": make_image_message(GRAY_IMAGE, "bayer_rggb8"),
    "mono16": make_image_message(RAW_IMAGE),
    "16UC1": make_image_message(RAW_IMAGE, "16UC1"),
    "32FC1": make_image_message(RAW_IMAGE.astype(np.float32)),
    "sparse": make_image_message(np.triu(RAW_IMAGE)),
    "jpeg": make_compressed_message(cv2.imencode(".jpg", COLOR_IMAGE)[1], "jpeg"),
    "compressed_depth": make_compressed_message(bytes(30), "16UC1; compressedDepth png"),
}


@pytest.fixture
def make_bag_source(tmp_path):
    """A function that opens a bag described as "TOPIC MESSAGE_KEY, TOPIC MESSAGE_KEY, ..."."""

    def write_and_open_bag(topics, **requested_topics):
        messages = [(topic, 1, MESSAGES[key]) for topic, key in map(str.split, topics.split(", "))]
        selection = SourceSelection(**requested_topics)
        return open_bag(write_bag(tmp_path / "run", messages), selection=selection)

    return write_and_open_bag


# The first topic is RGB, and the second is thermal.
@pytest.mark.parametrize(
    "topics",
    [
        "/rgb/image_raw rgb8, /thermal/image_raw mono8",
        "/usb_cam/image_raw/compressed jpeg, /flir_boson/image_raw mono8",
        "/flir_camera/image_raw bayer, /optris/thermal_image 16UC1",
        "/cam0/image rgb8, /cam1/image mono16",
        "/cam0/image mono8, /lepton/image rgb8",
        "/depth_camera/rgb/image rgb8, /long_range/thermal mono16, /depth_camera/depth 32FC1",
        "/bot/rs/color/image rgb8, /bot/ir/image mono8, /bot/rs/depth/image 16UC1",
        "/vi/image rgb8, /ir/image rgb8",
        "/cam/image rgb8, /flir/image mono8",
        "/cam/image rgb8, /thermal/image 32FC1, /cam/image/compressed jpeg",
        "/thermal_cam/rgb/image rgb8, /thermal_cam/ir/image mono16",
        "/rs/color/image rgb8, /lwir mono16, /rs/depth/image 16UC1, /rs/infra1/image mono8",
        "/k/rgb/image rgb8, /ir/image mono8, /k/depth/image 16UC1, /k/ir/image mono16",
        "/rgb rgb8, /thermal mono8, /saliency mono8, /saliency/uncertainty/thermal mono8, "
        "/saliency/overlay rgb8, /thermal/mask mono8",
    ],
)
def test_camera_topics_are_detected_by_name_and_encoding(make_bag_source, topics):
    rgb, thermal = (topic.split()[0] for topic in topics.split(", ")[:2])
    assert make_bag_source(topics).camera_topics == {"rgb": rgb, "thermal": thermal}


@pytest.mark.parametrize(
    "depth_topics",
    [
        "/camera/depth/image_rect_raw 16UC1",
        "/camera/aligned_depth_to_color/image_raw mono16",
        "/stereo/disparity 32FC1",
        "/sensor/image sparse",
        "/sensor/image/compressedDepth compressed_depth",
        "/camera/depth/image 16UC1, /camera/ir/image mono16",
    ],
)
def test_depth_topic_is_not_classified_as_thermal(make_bag_source, depth_topics):
    topics_by_role = make_bag_source(f"/camera/color/image rgb8, {depth_topics}").topics_by_role
    assert topics_by_role["rgb"] == "/camera/color/image"
    assert topics_by_role.keys() <= {"rgb", "depth"}


@pytest.mark.parametrize(
    ("topics", "error_pattern"),
    [
        ("/a/image rgb8, /b/image rgb8, /thermal mono8", "--rgb-topic.*/a/image.*/b/image"),
        (
            "/rgb rgb8, /thermal/a mono8, /thermal/b mono16",
            "--thermal-topic.*/a .mono8.*/b .mono16",
        ),
        ("/rgb rgb8, /sensor 16UC1", "/sensor .16UC1.*--thermal-topic"),
        ("/rgb rgb8, /os/range_image mono16, /os/signal_image mono16", "signal_image.*--thermal"),
        ("/cam0 rgb8, /cam1 mono8", "/cam1 .mono8.*--thermal-topic"),
        ("/depth 16UC1", "no camera topic.*/depth"),
    ],
)
def test_ambiguity_error_lists_candidates(make_bag_source, topics, error_pattern):
    with pytest.raises(SourceError, match=error_pattern):
        len(make_bag_source(topics))


@pytest.mark.parametrize(
    ("requested_topics", "expected"),
    [
        ({"thermal_topic": "b"}, {"rgb": "/a", "thermal": "/b/compressed"}),
        ({"rgb_topic": "/a", "thermal_topic": "none"}, {"rgb": "/a"}),
        ({"rgb_topic": "none", "thermal_topic": "/a"}, {"thermal": "/a"}),
    ],
)
def test_requested_topics_override_detection(make_bag_source, requested_topics, expected):
    assert (
        make_bag_source("/a rgb8, /b/compressed jpeg", **requested_topics).topics_by_role
        == expected
    )


def test_missing_topic_error_lists_available_topics(make_bag_source):
    with pytest.raises(SourceError, match=r"no image topic /rbg.*/rgb \(rgb8\)"):
        len(make_bag_source("/rgb rgb8", rgb_topic="/rbg"))


def test_node_output_mask_is_not_ground_truth(make_bag_source):
    assert make_bag_source("/rgb rgb8, /saliency/mask mono8").topics_by_role == {"rgb": "/rgb"}
