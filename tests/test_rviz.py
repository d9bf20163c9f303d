import yaml

from rasod_ros.pipeline.topics import IMAGE_TOPICS
from rasod_ros.utils.resources import get_resource_path


def test_layout_docks_image_displays_on_relative_topics():
    layout = yaml.safe_load(get_resource_path("config/rasod.rviz").read_text())
    displays = layout["Visualization Manager"]["Displays"]
    window_state = bytes.fromhex(layout["Window Geometry"]["QMainWindow State"])
    assert {"saliency"} < {display["Topic"]["Value"] for display in displays} <= IMAGE_TOPICS.keys()
    assert all(display["Name"].encode("utf-16-be") in window_state for display in displays)
