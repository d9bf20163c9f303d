"""The target's ray for a bag is correct, or is withheld with the reason."""

import dataclasses

import numpy as np
import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from tests.helpers.bags import (
    EPOCH_SECONDS,
    RGB_TOPIC,
    make_camera_info,
    make_scene_messages,
    write_bag,
)


@pytest.fixture(scope="module")
def detector_pool():
    return DetectorPool(Parameters(input_size=128))


@pytest.fixture
def run_bag(tmp_path, detector_pool):
    def get_last_frame_and_warnings(topic_name, camera_info):
        messages = [("/color/camera_info", EPOCH_SECONDS, camera_info)] + [
            (f"/color/{topic_name}" if topic == RGB_TOPIC else topic, *fields)
            for topic, *fields in make_scene_messages(2)
        ]
        runner = OfflineRunner(open_source(write_bag(tmp_path / "bag", messages)), detector_pool)
        frame = list(runner)[-1]
        ray = frame.output.compute_target_ray(frame.camera_models, undistorted=False)
        return frame, ray, runner.get_warnings()

    return get_last_frame_and_warnings


def test_ray_of_rectified_topic_follows_projection_matrix(run_bag):
    projection = np.array([[120.0, 0, 70, 0], [0, 125, 65, 0], [0, 0, 1, 0]])
    camera_info = dataclasses.replace(make_camera_info((-0.3, 0.1, 0, 0, 0)), p=projection.ravel())
    frame, ray, _ = run_bag("image_rect_color", camera_info)
    assert (projection[:, :3] @ ray / ray[2])[:2] == pytest.approx(frame.tracking.target.centre)


def test_ray_is_withheld_for_camera_info_of_another_aspect_ratio(run_bag):
    frame, ray, warnings = run_bag("image_raw", make_camera_info(size=(1280, 720)))
    reason = frame.output.get_statuses()["target"].values["ray withheld"]
    assert (ray, warnings) == (None, [reason])
    assert "1280x720, but the frames are 160x120" in reason
