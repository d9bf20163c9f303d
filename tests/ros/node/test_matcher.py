import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("message_filters", reason="needs a ROS 2 installation")

from rasod_ros.imaging.types import CAMERAS
from rasod_ros.parameters import Parameters
from rasod_ros.ros.node.matcher import MessageFiltersMatcher
from rasod_ros.sensors.frames import CameraFrame, Header
from rasod_ros.sensors.matching import GreedyMatcher
from rasod_ros.sensors.rig import CameraRig
from tests.helpers.messages import make_image_message

IMAGE = np.zeros((2, 2), np.uint8)


@given(
    st.lists(
        st.tuples(st.sampled_from(CAMERAS), st.integers(0, 99), st.integers(1, 9)), min_size=30
    )
)
def test_both_matchers_return_same_frames_for_any_arrival_order(arrivals):
    greedy_matcher, ros_matcher = GreedyMatcher(), MessageFiltersMatcher()
    for camera, stamp_ns, window_ns in arrivals:
        frame = CameraFrame(camera, 1, Header(stamp_ns, ""), 0.0, IMAGE)
        expected = greedy_matcher.match_frame(frame, stamp_ns, window_ns)
        assert ros_matcher.match_frame(frame, stamp_ns, window_ns) is expected


@pytest.mark.parametrize("thermal_offset", [0, 3, 4e9])
def test_rig_pairs_match_under_jitter_dropped_frames_and_time_jumps(thermal_offset):
    def iter_pair_headers(matcher_class):
        rng = np.random.default_rng(0)
        rig = CameraRig(Parameters(thermal_offset=thermal_offset), 1.0, matcher_class)
        for index in range(400):
            camera, elapsed_seconds = CAMERAS[index % 2], index / 60
            stamp_seconds = 100 + elapsed_seconds % 3 + rng.normal(0, 0.004)
            image = rng.integers(0, 255, (2, 2), np.uint8)
            message = make_image_message(image, stamp_seconds=stamp_seconds)
            if rng.random() <= 0.1:
                continue
            if pair := rig.receive_image(camera, message, 1 + elapsed_seconds):
                yield pair.header, pair.thermal and pair.thermal.header

    expected = list(iter_pair_headers(GreedyMatcher))
    assert len(expected) > 120
    assert list(iter_pair_headers(MessageFiltersMatcher)) == expected
