from rasod_ros.evaluation.stream_statistics import Timeline


def test_timeline_is_bounded_and_preserves_a_single_minimum():
    timeline = Timeline()
    for index in range(50_000):
        timeline.add_point(index / 30, 0.1 if index == 31_415 else 0.9)
    assert 250 < len(timeline.get_points()) <= 600
    assert (31_415 / 30, 0.1) in timeline.get_points()
