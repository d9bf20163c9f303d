import cv2
import numpy as np
import pytest

from rasod_ros import Tracker
from rasod_ros.errors import SettingsError
from rasod_ros.pipeline.overlay import draw_overlay, get_track_color
from rasod_ros.runtime.result import Reliability
from rasod_ros.tracking.camera_motion import CameraMotionEstimator
from tools.tracking_benchmark.scores import score_identities
from tools.tracking_benchmark.sequences import SCENARIOS, generate_sequence, make_result

PERSON = (100, 150, 40, 120)
OTHER_PERSON = (400, 150, 40, 120)


@pytest.fixture
def run_tracker(make_box_result):
    """Return a function that tracks `get_boxes(seconds)`, and returns the results by time."""

    def track_boxes(get_boxes, duration_seconds, rate_hz=10, tracker=None, start_seconds=0):
        tracker = tracker or Tracker()
        times = start_seconds + np.arange(round(duration_seconds * rate_hz) + 1) / rate_hz
        return {
            seconds: tracker.update(make_box_result(*get_boxes(seconds)), seconds)
            for seconds in times.round(6).tolist()
        }

    return track_boxes


def get_ids(tracking):
    return [
        tracked_object.track_id
        for tracked_object in sorted(
            tracking.objects, key=lambda tracked_object: tracked_object.centre
        )
    ]


@pytest.mark.parametrize("rate_hz", [10, 50])
def test_confirmation_and_aging_depend_on_time_and_not_on_frame_count(run_tracker, rate_hz):
    def get_boxes(seconds):
        is_present = 0.3 <= seconds < 1 or seconds >= 2.5
        return [PERSON] * is_present + [OTHER_PERSON] * (1.2 <= seconds <= 1.3)

    results = run_tracker(get_boxes, 2.5, rate_hz)
    expected_ids = {0.4: [], 0.5: [1], 1.3: [1], 1.5: [1], 1.8: [], 2.5: [1]}
    assert {seconds: get_ids(results[seconds]) for seconds in expected_ids} == expected_ids
    assert [results[seconds].target.visible for seconds in (0.9, 1.5)] == [True, False]


@pytest.mark.parametrize("next_seconds", [-1.0, 4.0])
def test_jump_in_time_ends_every_track(make_box_result, next_seconds):
    tracker, result = Tracker(), make_box_result(PERSON)
    assert [
        tracker.update(result, time_seconds).target.track_id for time_seconds in (0, next_seconds)
    ] == [1, 2]


def test_ids_and_target_survive_a_crossing_of_identical_objects(run_tracker):
    def get_boxes(seconds):
        return [(round(300 + speed * (seconds - 2)), 150, 40, 120) for speed in (60, -60)]

    results = run_tracker(get_boxes, 4, 15)
    assert get_ids(results[4]) == get_ids(results[0])[::-1]
    assert {len(tracking.objects) for tracking in results.values()} == {2}
    assert len({tracking.target.track_id for tracking in results.values()}) == 1


def test_id_survives_the_outage_of_the_only_camera_that_detects_it(make_box_result):
    tracker = Tracker()
    for seconds in np.arange(0, 7, 0.25):
        is_outage = 1 < seconds < 6.5
        result = make_box_result(has_thermal=False) if is_outage else make_box_result(PERSON)
        tracking = tracker.update(result, seconds)
    assert get_ids(tracking) == [1]


def test_fragments_of_one_object_remain_one_track(run_tracker):
    fragments = [(100, 150, 40, 50), (100, 210, 40, 60)]
    results = run_tracker(lambda seconds: fragments if seconds > 0.5 else [PERSON], 2)
    assert get_ids(results[2]) == [1]
    assert results[2].target.box == pytest.approx(PERSON, abs=3)


def test_neighbors_that_touch_are_separated(make_box_result):
    result = make_box_result(PERSON, (140, 190, 15, 20), (155, 150, 40, 120))
    centers = sorted(
        tracked_object.centre[0] for tracked_object in Tracker().update(result, 0).objects
    )
    assert centers == pytest.approx([120, 175], abs=5)


def test_ids_persist_with_camera_motion_occlusion_and_outages(detector):
    scores = score_identities(generate_sequence(SCENARIOS["all, 9 Hz"], 0, detector.info))
    assert scores.switch_count == 0
    assert scores.idf1 > 0.85


def test_camera_motion_is_estimated_from_either_camera(detector):
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 30), np.uint8), (300, 300))
    saliency, estimator = np.zeros((256, 256)), CameraMotionEstimator()
    blank_rgb = np.zeros((256, 256, 3), np.uint8)
    for thermal in (texture[20:276, 20:276], texture[28:284, 4:260]):
        result = make_result(saliency, blank_rgb, thermal.copy(), detector.info)
        motion = estimator.estimate_motion(result, saliency)
    assert motion @ (0.5, 0.5, 1) == pytest.approx((0.5 + 16 / 256, 0.5 - 8 / 256), abs=0.003)


def test_small_confident_person_is_reported_and_a_faint_small_region_is_not(run_tracker):
    boxes = [(300, 200, 7, 20), (500, 300, 10, 15, 0.6)]
    tracking = run_tracker(lambda seconds: boxes * (seconds > 0), 2)[2]
    assert [tracked_object.centre for tracked_object in tracking.objects] == [
        pytest.approx((303, 210), abs=2)
    ]
    assert tracking.target is not None


def test_person_outranks_a_much_larger_band(make_box_result):
    tracking = Tracker().update(make_box_result((0, 330, 640, 110), (100, 150, 16, 45)), 0)
    assert tracking.target.centre[1] < 200


def test_better_object_becomes_target_only_if_it_persists(run_tracker):
    def get_boxes(seconds):
        return [(100, 150, 10, 30, 0.8)] + [OTHER_PERSON] * (0.5 < seconds < 1.3 or seconds > 3)

    results = run_tracker(get_boxes, 4.5)
    assert {
        tracking.target.track_id for time_seconds, tracking in results.items() if time_seconds < 3.5
    } == {1}
    assert results[4.5].target.track_id == 2


def test_target_id_locks_the_target_and_never_substitutes_another(run_tracker):
    tracker, small_person = Tracker(), (400, 150, 12, 36)
    initial_result = run_tracker(lambda _: [PERSON, small_person], 0.5, tracker=tracker)[0.5]
    locked_id = initial_result.objects[1].track_id
    tracker.configure(target_id=locked_id)
    results = run_tracker(
        lambda seconds: [PERSON] + [small_person] * (seconds < 2), 3, 10, tracker, 0.6
    )
    assert {results[seconds].target.track_id for seconds in (0.6, 1.9)} == {locked_id}
    assert (results[3.6].target, results[3.6].reason) == (None, "target_id 2 is not in view")


def test_no_reliable_camera_means_no_target_even_if_locked(make_box_result):
    result = make_box_result(PERSON)
    result.reliability = Reliability(0.2, 0.0)
    tracking = Tracker(target_id=1).update(result, 0)
    assert (get_ids(tracking), tracking.target) == ([1], None)


def test_ignore_mask_removes_objects_and_clips_those_that_touch_it(make_box_result, tmp_path):
    mask = np.zeros((48, 64), np.uint8)
    mask[24:] = 1
    cv2.imwrite(str(tmp_path / "body.png"), mask)
    result = make_box_result(PERSON, (250, 300, 150, 180))
    (tracked_object,) = Tracker(ignore_mask=str(tmp_path / "body.png")).update(result, 0).objects
    assert tracked_object.box == pytest.approx((100, 150, 40, 90), abs=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"text", "not a JPEG"),
        (b"\xff\xd8", "as PNG"),
        (b"P5 1 1 255\n\xff", "nonzero everywhere"),
    ],
)
def test_invalid_ignore_mask_is_rejected(tmp_path, content, message):
    if content:
        (tmp_path / "body.png").write_bytes(content)
    with pytest.raises(SettingsError, match=message):
        Tracker(ignore_mask=str(tmp_path / "body.png"))


def test_noise_and_extreme_frame_sizes_yield_finite_tracks(detector):
    tracker, rng = Tracker(min_object_area=0), np.random.default_rng(0)
    for index, size in enumerate([(640, 480)] * 4 + [(1, 1), (1, 1), (4000, 2), (4000, 2)]):
        rgb = rng.integers(0, 255, (64, 64, 3), np.uint8)
        result = make_result(rng.random((64, 64)) ** 2, rgb, None, detector.info)
        result.size = size
        objects = tracker.update(result, index // 2).objects
        assert 0 < len({tracked_object.track_id for tracked_object in objects}) == len(objects)
        assert np.isfinite(
            [tracked_object.box + tracked_object.centre for tracked_object in objects]
        ).all()


def test_overlay_marks_the_target_at_the_mask_threshold(make_box_result):
    result = make_box_result(PERSON, (400, 150, 40, 120, 0.6))
    tracking = Tracker(mask_threshold=0.7).update(result, 0)
    overlay = draw_overlay(result, None, tracking, mask_threshold=0.7)
    assert tuple(overlay[210, 120]) == get_track_color(tracking.target, tracking)
    assert overlay[170, 110].any()
    assert not overlay[100:, 350:].any()
