"""A colcon build, started with the real `ros2 launch`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

pytest.importorskip("launch_ros", reason="needs a ROS 2 installation")
pytest.importorskip("colcon_core", reason="needs colcon")
if not shutil.which("ros2"):
    pytest.skip("needs the ros2 command", allow_module_level=True)

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import Image

from rasod_ros.data.synthetic import SyntheticScene
from rasod_ros.doctor.middleware import check_launch_files
from rasod_ros.doctor.result import CheckState
from rasod_ros.ros.tools.node_process import start_node_process
from tests.helpers.checkout import copy_checkout

LAUNCH_NODE = ("ros2", "launch", "rasod_ros", "rasod.launch.py")
TIMEOUT_SECONDS = 120
SEGMENT_LOCK = re.compile(r"fast(rtps|dds)_[0-9a-f]{16}_el")


def build_workspace(parent_directory, *colcon_options):
    """Build a copy of the checkout, and return the command prefix that sources it."""
    workspace = copy_checkout(parent_directory) / "ros2_ws"
    colcon = [sys.executable, "-m", "colcon", "build", *colcon_options]
    subprocess.run(colcon, cwd=workspace, check=True)
    return "bash", "-c", 'cd "$0"; . install/setup.bash; exec "$@"', str(workspace)


@pytest.fixture(scope="module")
def sourced_shell(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("colcon"))


def run_command(*command):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, timeout=TIMEOUT_SECONDS, **options)


def get_parameter_values(node_process, names):
    client = node_process.client_node.create_client(GetParameters, "rasod/get_parameters")
    node_process.wait_until(client.service_is_ready, "the parameter service")
    future = client.call_async(GetParameters.Request(names=names))
    node_process.wait_until(future.done, "the parameter values")
    return dict(zip(names, map(parameter_value_to_python, future.result().values), strict=True))


def test_arguments_reach_the_node_and_sigint_stops_it(ros_session, sourced_shell, tmp_path):
    params_file, log_path = tmp_path / "my robot.yaml", tmp_path / "log"
    params_file.write_text(
        "/front/rasod:\n  ros__parameters:\n"
        "    {input_size: 128, max_rate: 30, backend: tensorrt, camera_timeout: 0.2}"
    )
    arguments = ["namespace:=front", "backend:=openvino", "camera:=lepton", "input_size:=64"]
    arguments += [f"params_file:={params_file}", "rgb_topic:=/visible/image_raw", "max_age:=2"]
    options = {"command": sourced_shell + LAUNCH_NODE, "start_new_session": True}
    with (
        log_path.open("w") as log_file,
        start_node_process(arguments, namespace="front", stdout=log_file, **options) as launch,
    ):
        outputs, frame = [], SyntheticScene((160, 120), inject_failures=False)[40]
        publisher = launch.client_node.create_publisher(Image, "/visible/image_raw", 5)
        launch.player.publishers["rgb"] = publisher
        launch.subscribe("saliency", Image, outputs.append)
        launch.wait_until_ready(TIMEOUT_SECONDS)

        def publish_and_check_output():
            launch.player.publish_frame(frame, launch.client_node.get_clock().now().nanoseconds)
            return any(message.header.frame_id == "rgb" for message in outputs)

        launch.wait_until(publish_and_check_output, "an output for the RGB camera")
        expected = {"sync": "message_filters", "backend": "openvino", "camera_timeout": 0.4}
        expected |= {"input_size": 64, "max_rate": 30.0, "max_age": 2.0}
        assert get_parameter_values(launch, list(expected)) == expected
        os.killpg(launch.process.pid, signal.SIGINT)
        assert launch.process.wait(30) == 0
    assert "process has finished cleanly" in log_path.read_text()
    assert "Traceback" not in log_path.read_text()


def test_launch_fails_when_the_node_fails(sourced_shell):
    process = run_command(*sourced_shell, *LAUNCH_NODE, "input_size:=100", "precison:=int8")
    assert process.returncode == 1
    assert "multiple of 32" in process.stdout
    assert "exited with code 1, so the launch ends" in process.stdout
    assert "did you mean 'precision'" in process.stdout


def test_respawn_restarts_a_killed_node_and_frees_its_segment(ros_session, sourced_shell, tmp_path):
    command = (*sourced_shell, *LAUNCH_NODE, "respawn:=true", "input_size:=64")
    log_path = tmp_path / "log"
    with (
        log_path.open("w") as log_file,
        start_node_process(command=command, stdin=subprocess.DEVNULL, stdout=log_file) as launch,
    ):
        launch.wait_until_ready(TIMEOUT_SECONDS)
        (node,) = psutil.Process(launch.process.pid).children()
        lock_paths = [Path(file.path) for file in node.open_files()]
        (segment_lock,) = (path for path in lock_paths if SEGMENT_LOCK.fullmatch(path.name))
        node.kill()
        launch.wait_until(lambda: not segment_lock.exists(), "the segment's removal")
        launch.wait_until(lambda: log_path.read_text().count("runs with") == 2, "the restart")


def test_replay_plays_a_bag_to_its_end(sourced_shell, dataset_directory, tmp_path):
    bag_path = tmp_path / "bag"
    run_command(*sourced_shell, "rasod", "convert", dataset_directory, "--out", bag_path)
    replay = ("ros2", "launch", "rasod_ros", "replay.launch.py", f"bag:={bag_path}")
    process = run_command(*sourced_shell, *replay, "input_size:=64")
    assert process.returncode == 0, process.stdout
    assert "to its end" in process.stdout


def test_symlink_install_has_rasod_on_path_and_loads_the_launch_file(tmp_path):
    sourced_shell = build_workspace(tmp_path, "--symlink-install")
    assert run_command(*sourced_shell, "which", "rasod").stdout.startswith(str(tmp_path))
    assert "'precision'" in run_command(*sourced_shell, *LAUNCH_NODE, "--show-args").stdout


def test_doctor_reports_a_launch_file_that_does_not_load(tmp_path, monkeypatch):
    launch_directory = tmp_path / "share/rasod_ros/launch"
    launch_directory.mkdir(parents=True)
    (launch_directory / "rasod.launch.py").write_text("import missing_package")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    result = check_launch_files()
    assert result.state is CheckState.BROKEN
    assert "No module named 'missing_package'" in result.message
