"""Evaluation of one or more models on one source."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from rasod_ros.data.conditions import Condition
from rasod_ros.data.source import Source
from rasod_ros.evaluation.accumulator import FrameMeasurement, MetricsAccumulator, measure_frame
from rasod_ros.evaluation.gallery import Gallery
from rasod_ros.evaluation.metrics import FrameScorer
from rasod_ros.evaluation.results import Evaluation
from rasod_ros.evaluation.settings_record import describe_settings
from rasod_ros.evaluation.track_history import TrackRecorder
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner, ProcessedFrame
from rasod_ros.utils.concurrency import get_cpu_count, map_bounded


def evaluate_models(
    source: Source,
    detector_pools: Sequence[DetectorPool],
    conditions: Sequence[Condition],
    scorer: FrameScorer,
    *,
    include_examples: bool = False,
) -> list[Evaluation]:
    """Run every model on `source`, and return one `Evaluation` per condition.

    Args:
        source: The frames, with or without masks.
        detector_pools: One per model.
        conditions: The first is the baseline for `reliability_auroc`, and should have no faults.
        scorer: Scores the frames that have a mask.
        include_examples: Whether to keep thumbnails of camera images, which only the report shows.

    Raises:
        SourceError: A condition does not apply to `source`, or `source` has no usable frame.
    """
    scorer.reserve_workers(len(source) * len(detector_pools) * len(conditions))
    accumulators_by_condition = [
        [MetricsAccumulator(OfflineRunner(source, pool, condition)) for pool in detector_pools]
        for condition in conditions
    ]
    return [
        _evaluate_condition(accumulators, accumulators_by_condition[0], scorer, include_examples)
        for accumulators in accumulators_by_condition
    ]


def _evaluate_condition(
    accumulators: Sequence[MetricsAccumulator],
    clean_accumulators: Sequence[MetricsAccumulator],
    scorer: FrameScorer,
    include_examples: bool,
) -> Evaluation:
    first_runner = accumulators[0].runner
    source = first_runner.source
    gallery = Gallery(
        source, [accumulator.runner.detector_pool.parameters for accumulator in accumulators]
    )
    has_tracks = include_examples and source.is_continuous
    track_recorders = [TrackRecorder() for _ in accumulators] if has_tracks else []

    def measure_frames(frames: dict[int, ProcessedFrame]) -> dict[int, FrameMeasurement]:
        return {index: measure_frame(frame, scorer) for index, frame in frames.items()}

    frame_groups = _iter_frame_groups([accumulator.runner for accumulator in accumulators])
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for measurements in tqdm(
            map_bounded(executor, measure_frames, frame_groups, get_cpu_count() + 1),
            desc=f"{source.name} {first_runner.condition.name}",
            total=len(source),
            leave=False,
            unit="frame",
            disable=None,
        ):
            if include_examples and len(measurements) == len(accumulators):
                gallery.add_frame(list(measurements.values()))
            for index, measurement in measurements.items():
                accumulators[index].add_measurement(measurement)
                if has_tracks:
                    track_recorders[index].add_frame(measurement.frame)
    return Evaluation(
        results=[
            accumulator.build_result(clean_accumulator)
            for accumulator, clean_accumulator in zip(accumulators, clean_accumulators, strict=True)
        ],
        timelines=[
            {name: timeline.get_points() for name, timeline in accumulator.timelines.items()}
            for accumulator in accumulators
        ],
        examples=gallery.render_examples() if include_examples else {},
        time_range_seconds=first_runner.health_history.get_time_range(),
        track_histories=[recorder.build_history() for recorder in track_recorders],
        settings=[describe_settings(accumulator.runner) for accumulator in accumulators],
    )


def _iter_frame_groups(runners: Sequence[OfflineRunner]) -> Iterator[dict[int, ProcessedFrame]]:
    """Yield the frames of equal stem, by runner index.

    A group is incomplete where different synchronization parameters form different pairs.
    """
    iterators = list(map(iter, runners))
    next_frames = dict(enumerate(map(next, iterators)))
    while next_frames:
        frames = (frame.pending_frame for frame in next_frames.values())
        stem = min(frames, key=lambda frame: frame.time_seconds).stem
        group = {
            index: next_frame
            for index, next_frame in next_frames.items()
            if next_frame.pending_frame.stem == stem
        }
        yield group
        for index in group:
            if (frame := next(iterators[index], None)) is None:
                del next_frames[index]
            else:
                next_frames[index] = frame
