from types import SimpleNamespace

from rasod_ros.evaluation.report.findings import describe_findings
from rasod_ros.evaluation.results import EvaluationResult, TargetInterval
from rasod_ros.evaluation.track_history import TrackRecorder
from rasod_ros.tracking.results import TrackedObject, TrackingResult


def test_history_has_spans_temperatures_and_switches(detector_pool, source_frame):
    result = detector_pool.detector(source_frame.rgb, source_frame.thermal)
    output = SimpleNamespace(result=result, pair=SimpleNamespace(rgb=None))
    recorder = TrackRecorder()
    for index, target_id in enumerate([1, 1, None, 1, 2, 2]):
        objects = {
            track_id: TrackedObject(
                *((5, 5, 9, 20), (9, 15), 0.9, 0.01),
                track_id=track_id,
                temperature_median_c=10.0 * track_id + (index == 5),
                temperature_max_c=30.0 + index,
            )
            for track_id in ((1,) if index < 3 else (1, 2))
        }
        tracking = TrackingResult(list(objects.values()), objects.get(target_id))
        pending_frame = SimpleNamespace(time_seconds=float(index))
        recorder.add_frame(
            SimpleNamespace(pending_frame=pending_frame, output=output, tracking=tracking)
        )
    history = recorder.build_history()
    intervals = [(1, 0, 2), (1, 3, 4), (2, 4, 5)]
    assert history.target_intervals == [TargetInterval(*values) for values in intervals]
    assert [(track.start_seconds, track.max_temperature_c) for track in history.tracks] == [
        (0, 35),
        (3, 35),
    ]
    names = dict.fromkeys(("source_name", "model_name", "condition_name"), "")
    evaluation = EvaluationResult(**names, frame_count=6, scored_frame_count=0, metrics={})
    assert describe_findings(evaluation, history)[:4] == [
        "Found 2 tracks, at most 2 at once.",
        "The longest, #1, lasts 5.0 s.",
        "The warmest shown, #2, is at 20.0 °C.",
        "It switches to another track 1 time.",
    ]
