import pytest

from rasod_ros.data.bag.messages import make_image_message
from rasod_ros.data.factory import open_source
from rasod_ros.imaging.homography import make_translation_matrix, transform_points
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.extraction.candidates import find_candidates
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import Header
from tests.helpers.bags import EPOCH_SECONDS, RGB_TOPIC, THERMAL_TOPIC, write_bag
from tests.helpers.cameras import render_random_scene, render_thermal_view

SIZE = (320, 240)


def test_no_candidate_has_the_alignment_from_before_a_detection(tmp_path):
    shifts, messages = [20] * 20 + [-20] * 22, []
    for index, shift in enumerate(shifts):
        rgb, thermal = render_random_scene(index)
        thermal = render_thermal_view(thermal, make_translation_matrix(shift, 0), SIZE)
        seconds = EPOCH_SECONDS + index / 2
        for topic, image in ((RGB_TOPIC, rgb), (THERMAL_TOPIC, thermal)):
            header = Header(round(seconds * 1e9), "camera")
            messages.append((topic, seconds, make_image_message(image, header)))
    source = open_source(write_bag(tmp_path / "run", messages))
    pool = DetectorPool(Parameters(input_size=64, precision="fp32", camera_timeout=2.0))
    candidates = find_candidates(source, pool)
    indices = [round(2 * candidate.time_seconds) for candidate in candidates]
    assert (indices[0], indices[-1]) == (0, len(shifts) - 1)
    for index, candidate in zip(indices, candidates, strict=True):
        center = transform_points(candidate.alignment.get_matrix(SIZE, SIZE), (160, 120))
        assert center.ravel() == pytest.approx((160 + shifts[index], 120), abs=2)
