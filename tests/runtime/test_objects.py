import math
from itertools import islice, pairwise

import numpy as np
import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.runtime.objects import TargetTracker, find_objects


def make_objects(squares):
    """Return the objects of a map with `squares`: (left, side) or (left, side, saliency)."""
    saliency = np.zeros((100, 200), np.float32)
    for left, size, value in ((*square, 0.95)[:3] for square in squares):
        saliency[30 : 30 + size, left : left + size] = value
    return find_objects(saliency, (200, 100), threshold=0.5, min_area=0.001)


def track_left_edges(frames):
    """Return the left edge of the target, or None, for each list of squares in `frames`."""
    tracker = TargetTracker()
    targets = [tracker.update(make_objects(squares)) for squares in frames]
    return [target and target.box[0] for target in targets]


def test_objects_are_scaled_to_the_frame_and_sorted_by_mass():
    saliency = np.zeros((100, 100), np.float32)
    saliency[10:20, 10:20], saliency[50:70, 40:80], saliency[0, 99] = 0.9, 0.75, 1
    large, small = find_objects(saliency, (400, 200), threshold=0.5, min_area=0.001)
    assert (large.box, large.centre) == ((160, 100, 160, 40), (239.5, 119.5))
    assert (large.score, large.area, small.area) == pytest.approx((0.75, 0.08, 0.01))


def test_target_does_not_switch_between_similar_moving_objects():
    sizes = np.random.default_rng(0).integers(18, 24, (40, 2)).tolist()
    frames = [[(10, 24), (100, 20)]] + [
        [(10 + offset, first_size), (100 + offset, second_size)]
        for offset, (first_size, second_size) in enumerate(sizes)
    ]
    assert track_left_edges(frames)[1:] == list(range(10, 50))


def test_undetected_target_does_not_switch_to_an_adjacent_object():
    both_objects, neighbor_only = [(10, 20), (31, 15)], [(31, 15)]
    frames = [both_objects, neighbor_only, neighbor_only, both_objects]
    assert track_left_edges(frames) == [10, None, None, 10]


def test_larger_object_becomes_target_only_if_it_persists():
    target_only, both_objects = [(10, 20)], [(10, 20), (100, 50)]
    assert track_left_edges([target_only, both_objects, both_objects, target_only] * 4) == [10] * 16
    assert track_left_edges([target_only] + [both_objects] * 10)[-1] == 100


def test_target_is_retained_through_a_merge_and_split():
    frames = [[(10, 22), (40, 20)], [(14, 22), (36, 20)], [(10, 21), (40, 20)]]
    assert track_left_edges(frames) == [10, 14, 10]


def test_another_object_becomes_target_after_the_target_disappears():
    assert track_left_edges([[(10, 22), (100, 20)]] + [[(100, 20)]] * 10)[-1] == 100


def test_minimum_score_applies_only_to_new_targets():
    low_score = [(10, 20, 0.6)]
    frames = [[], low_score, [(10, 20)], low_score, []]
    assert track_left_edges(frames) == [None, None, 10, 10, None]


@pytest.mark.parametrize(("brightness", "noise_std"), [(120, 0), (120, 5), (3, 2), (250, 2)])
def test_empty_scene_has_no_target(detector, brightness, noise_std):
    channel_means = (brightness, brightness, brightness, 100)
    pixels = np.random.default_rng(0).normal(channel_means, noise_std, (240, 320, 4))
    pixels = pixels.clip(0, 255).astype(np.uint8)
    assert TargetTracker().update(detector(pixels[..., :3], pixels[..., 3]).objects) is None


def test_target_does_not_switch_between_duplicates_in_real_video(reference_directory, detector):
    video_directory = reference_directory / "data/video"
    source = open_source(
        rgb_path=video_directory / "RGB/0111_1716.mp4",
        thermal_path=video_directory / "T/0111_1716.mp4",
    )
    tracker, rng, centers = TargetTracker(), np.random.default_rng(0), []
    for frame in islice(source, 0, 60, 3):
        # Two copies of one pedestrian; the wider copy is chosen at random.
        widths = rng.permutation([300, 320])
        images = [
            np.hstack([image[:, np.linspace(60, 360, width, dtype=int)] for width in widths])
            for image in (frame.rgb, frame.thermal)
        ]
        if target := tracker.update(detector(*images).objects):
            centers.append(target.centre)
    assert len(centers) > 15
    assert max(math.dist(first, second) for first, second in pairwise(centers)) < 150
