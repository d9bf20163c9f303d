"""A bag through the live node, compared with the offline runner."""

import time

import cv2
import numpy as np

from tests.ros.harness import make_ros_arguments

# isort: split
import rclpy
from sensor_msgs.msg import Image

from rasod_ros.data.factory import open_bag
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.topics import IMAGE_TOPICS
from rasod_ros.ros.tools.bag_player import BagPlayer
from rasod_ros.ros.tools.node_process import start_node_process
from rasod_ros.sensors.frames import get_stamp_ns
from tests.helpers.bags import (
    EPOCH_SECONDS,
    RGB_TOPIC,
    make_camera_info,
    make_scene_messages,
    write_bag,
)
from tests.helpers.messages import make_compressed_message, make_image_message

COMPARED_TOPICS = ("saliency", "saliency/uncertainty", "saliency/mask")
# The long timeouts make the results independent of CPU load.
PARAMETER_VALUES = {"input_size": 64, "undistort": True, "max_age": 60.0, "camera_timeout": 60.0}
PARAMETERS = Parameters(**PARAMETER_VALUES)
CAMERA_INFO_RECORD = (
    "/front/color/camera_info",
    EPOCH_SECONDS,
    make_camera_info((-0.3, 0.1, 0, 0, 0)),
)


def write_mixed_rate_bag(path):
    """Write distorted JPEG frames at 30 Hz, and raw thermal counts with a drift at 10 Hz."""
    records = [CAMERA_INFO_RECORD]
    for topic, log_time_seconds, message in make_scene_messages(
        24, get_thermal_index=lambda index: None if index % 3 else index
    ):
        image, stamp_seconds = decode_image_message(message), get_stamp_ns(message) / 1e9
        if topic == RGB_TOPIC:
            jpeg_data = cv2.imencode(".jpg", image[..., ::-1])[1]
            topic = f"{RGB_TOPIC}/compressed"
            message = make_compressed_message(jpeg_data, "jpeg", stamp_seconds=stamp_seconds)
        else:
            counts = image.astype(np.uint16) + round(7000 + 60 * (stamp_seconds - EPOCH_SECONDS))
            message = make_image_message(counts, stamp_seconds=stamp_seconds)
        records.append((topic, log_time_seconds, message))
    return write_bag(path, records, "ros1")


def test_live_node_and_offline_runner_produce_identical_images(ros_session, tmp_path):
    bag = open_bag(write_mixed_rate_bag(tmp_path / "run"))
    offline_frames = list(OfflineRunner(bag, DetectorPool(PARAMETERS)))
    pairs = [frame.pending_frame.pair for frame in offline_frames]
    live_images = {topic: {} for topic in COMPARED_TOPICS}
    arguments = make_ros_arguments("-r", "__ns:=/replayed", use_sim_time=True, **PARAMETER_VALUES)
    with start_node_process(arguments, namespace="/replayed") as node:
        for publisher in node.player.publishers.values():
            node.client_node.destroy_publisher(publisher)
        for topic, images in live_images.items():

            def store_image(message, images=images):
                images[get_stamp_ns(message)] = decode_image_message(message)

            node.subscribe(topic, Image, store_image)
        player_node = rclpy.create_node("player", namespace="/replayed")
        player = BagPlayer(player_node, bag)
        player.wait_for_subscribers(120)
        node.wait_until(
            lambda: all(map(node.client_node.count_publishers, COMPARED_TOPICS)), "the publishers"
        )
        # Wait for each output before the next message, so that the node drops no frame.
        for log_time_ns in player.play_messages():
            expected_count = sum(pair.time_seconds <= log_time_ns / 1e9 for pair in pairs)
            time.sleep(0.02 if expected_count else 0.3)
            node.wait_until(
                lambda count=expected_count: min(map(len, live_images.values())) >= count,
                f"output {expected_count}",
            )
        player_node.destroy_node()
    assert len(offline_frames) == len(live_images["saliency"]) == 8
    for frame, pair in zip(offline_frames, pairs, strict=True):
        for topic in COMPARED_TOPICS:
            expected = IMAGE_TOPICS[topic].render(frame.output, PARAMETERS)
            assert np.array_equal(live_images[topic][pair.header.stamp_ns], expected)


def test_source_player_publishes_bag_camera_info_for_undistortion(ros_session, tmp_path):
    bag = open_bag(write_bag(tmp_path / "run", [CAMERA_INFO_RECORD, *make_scene_messages(1)]))
    (source_frame,) = bag
    (offline_frame,) = OfflineRunner(bag, DetectorPool(PARAMETERS))
    expected = IMAGE_TOPICS["saliency"].render(offline_frame.output, PARAMETERS)
    arguments, outputs = make_ros_arguments("-r", "__ns:=/pairs", **PARAMETER_VALUES), []
    with start_node_process(arguments, namespace="/pairs") as node:
        node.subscribe("saliency", Image, outputs.append)
        node.wait_until_ready()

        def publish_and_compare_output():
            node.player.publish_frame(source_frame, time.time_ns())
            time.sleep(0.05)
            return outputs and np.array_equal(decode_image_message(outputs[-1]), expected)

        node.wait_until(publish_and_compare_output, "the undistorted saliency map")
