"""`rasod play`, `replay`, `demo` and `soak`, each in a subprocess."""

import re
import signal
import subprocess
import sys

import pytest

from tests.ros.harness import get_scene_frames

# isort: split
import rclpy
from sensor_msgs.msg import CompressedImage, Image

from rasod_ros.data.video import VideoReader
from rasod_ros.imaging.decoding import decode_image_message
from tests.helpers.bags import make_scene_messages, write_bag
from tests.helpers.images import write_dataset

RASOD_COMMAND = (sys.executable, "-m", "rasod_ros")
SHORT_SOAK_ARGUMENTS = ("--minutes", 0.01, "--input-size", 64, "--rate", 5)


@pytest.fixture
def source_directory(tmp_path):
    return write_dataset(tmp_path / "yard", get_scene_frames())


def run_command(*arguments):
    command = [*RASOD_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180)


def test_play_loops_until_sigint(start_node, source_directory):
    remapping = ("-r", "rgb/image_raw:=color")
    node, outputs = start_node(*remapping, input_size=64), []
    node.subscribe("saliency", Image, outputs.append)
    command = [*RASOD_COMMAND, "play", source_directory, "--loop", "--force"]
    command += ["--ros-args", *remapping]
    with subprocess.Popen(command) as player_process:
        try:
            node.wait_until(lambda: len(outputs) > len(get_scene_frames()), "the second pass")
        finally:
            player_process.send_signal(signal.SIGINT)
    assert player_process.returncode == 0
    assert outputs[-1].header.frame_id == "rgb"
    assert decode_image_message(outputs[-1]).shape == get_scene_frames()[0].mask.shape


@pytest.mark.parametrize(("command", "suffix"), [("play", ""), ("replay", "/compressed")])
def test_player_rejects_a_topic_that_has_a_publisher(ros_session, tmp_path, command, suffix):
    bag_path, topic = write_bag(tmp_path / "run", make_scene_messages(2)), f"/live/ir{suffix}"
    camera_node = rclpy.create_node("camera")
    camera_node.create_publisher(CompressedImage if suffix else Image, topic, 1)
    remappings = ("-r", "__ns:=/live", "-r", "thermal/image_raw:=ir")
    result = run_command(command, bag_path, "--wait", 1, "--ros-args", *remappings)
    camera_node.destroy_node()
    assert result.returncode == 1 and f"{topic} already has a publisher" in result.stderr


def test_replay_fails_without_subscribers(ros_session, tmp_path):
    bag_path = write_bag(tmp_path / "run", make_scene_messages(2))
    result = run_command("replay", bag_path, "--wait", 0.1, "--ros-args", "-r", "__ns:=/unused")
    assert result.returncode == 1 and "nothing subscribed" in result.stderr


def test_demo_writes_video_and_prints_summary(ros_session, source_directory, tmp_path):
    video_path = tmp_path / "demo.mp4"
    result = run_command("demo", source_directory, "--input-size", 64, "--out", video_path)
    assert result.returncode == 0, result.stderr
    output_count = int(re.search(r"(\d+) of 10 frames answered", result.stdout)[1])
    assert len(list(VideoReader(video_path))) == output_count > 0
    assert re.search(r"Latency +\d+ ms(.|\n)+all frames +\d\.\d\d +\d\.\d\d", result.stdout)


def test_demo_does_not_overwrite_existing_video(run_cli, tmp_path):
    video_path = tmp_path / "existing.mp4"
    video_path.write_text("original")
    assert "--overwrite" in run_cli("demo", "--out", video_path).stderr
    assert video_path.read_text() == "original"


def test_soak_passes_when_node_drops_no_frames(ros_session, source_directory):
    result = run_command("soak", source_directory, *SHORT_SOAK_ARGUMENTS)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"healthy +1 +[\d.]+% +1\n", result.stdout)
    assert re.search(r"\d+ sent and [1-9]\d* answered", result.stdout)
    assert "Passed" in result.stdout


def test_soak_fails_when_node_drops_frames(ros_session, source_directory, tmp_path):
    parameters_path = tmp_path / "node.yaml"
    parameters_path.write_text("/**: {ros__parameters: {max_rate: 2}}")
    result = run_command(
        "soak", source_directory, *SHORT_SOAK_ARGUMENTS, "--params-file", parameters_path
    )
    assert result.returncode == 1
    assert re.search(r"under 'healthy', \d+% of frames were answered", result.stderr)
    assert "Passed" not in result.stdout
