"""replay.launch.py, run by `ros2 launch` from a colcon build of this checkout."""

import shutil
import subprocess
import sys

import pytest

pytest.importorskip("launch_ros", reason="needs a ROS 2 installation")
if not (shutil.which("colcon") and shutil.which("ros2")):
    pytest.skip("needs colcon and ros2", allow_module_level=True)

from sensor_msgs.msg import Image

from rasod_ros.ros.tools.node_process import start_node_process
from rasod_ros.sensors.frames import get_stamp_ns
from tests.helpers.bags import EPOCH_SECONDS, RGB_TOPIC, make_scene_messages, write_bag
from tests.helpers.paths import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def launch_command(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    # colcon writes its own interpreter into the executables, as in `make ros`.
    build_command = [sys.executable, "-m", "colcon", "build", "--paths", REPOSITORY_ROOT]
    subprocess.run(build_command, cwd=workspace, check=True, capture_output=True)
    script = '. "$0"/install/setup.bash && exec ros2 launch rasod_ros replay.launch.py "$@"'
    return ["bash", "-c", script, workspace]


def test_launch_plays_bag_and_exits_at_its_end(ros_session, launch_command, tmp_path):
    parameters_path = tmp_path / "node.yaml"
    parameters_path.write_text("/**: {ros__parameters: {input_size: 64}}")
    bag_path = write_bag(tmp_path / "a run", make_scene_messages(20, rate_hz=10))
    arguments = [f"bag:={bag_path}", f"params_file:={parameters_path}", "start:=0.5"]
    # The test's own player advertises the camera topics too.
    arguments += [f"rgb_topic:={RGB_TOPIC}", "namespace:=launched", "force:=true"]
    outputs = []
    with start_node_process(
        arguments, command=launch_command, namespace="/launched", cwd=tmp_path
    ) as node:
        node.subscribe("saliency", Image, outputs.append)
        assert node.process.wait(180) == 0
    times_seconds = [round(get_stamp_ns(output) / 1e9 - EPOCH_SECONDS, 1) for output in outputs]
    assert len(times_seconds) >= 8 and min(times_seconds) >= 0.5 and max(times_seconds) == 1.9
    assert outputs[0].header.frame_id == "front"


def test_launch_fails_on_corrupt_bag(launch_command, tmp_path):
    (tmp_path / "bad.mcap").write_text("not a bag")
    command = [*launch_command, "bag:=bad.mcap"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert result.returncode == 1 and "no message that can be read" in result.stdout
