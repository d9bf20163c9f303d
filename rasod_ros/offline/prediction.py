"""The `rasod predict` workflow: maps, tables and optionally a video and a bag for each source."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tqdm import tqdm

from rasod_ros.data.bag.writer import check_bag_replaceable, get_bag_file_names
from rasod_ros.data.conditions import Condition
from rasod_ros.data.source import Source
from rasod_ros.data.video import VideoWriter
from rasod_ros.imaging.types import Image
from rasod_ros.offline.batch import (
    SourceBatch,
    check_no_failures,
    check_source_complete,
    process_sources,
)
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.frame_writers import (
    FRAMES_FILE_NAME,
    MAP_NAMES,
    OBJECTS_FILE_NAME,
    open_csv_writer,
    write_maps,
)
from rasod_ros.offline.output_bag import OutputBagWriter
from rasod_ros.offline.run_key import compute_run_key
from rasod_ros.offline.runner import OfflineRunner, ProcessedFrame
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.overlay import draw_caption
from rasod_ros.pipeline.topics import IMAGE_TOPICS, OVERLAY_TOPIC
from rasod_ros.utils.concurrency import get_cpu_count, map_bounded, prefetch_items
from rasod_ros.utils.directories import lock_directory
from rasod_ros.utils.result_directory import ResultDirectory, is_run_finished, open_result_directory

logger = logging.getLogger(__name__)

_MAX_PNG_WRITER_THREADS = 8
_VIDEO_FILE_NAME = "annotated.mp4"
_BAG_DIRECTORY_NAME = "bag"


@dataclass(frozen=True, kw_only=True)
class PredictionConfig:
    """The inputs and options of `run_prediction`."""

    sources: SourceBatch
    parameters: Parameters
    output_directory: Path
    """With several sources, each gets a subdirectory with its name."""
    input_paths: Sequence[Path] = ()
    """The files that no output may replace."""
    degradations: Sequence[str] = ()
    """Fault specifications, as for `--degrade`. All are injected together."""
    seed: int = 0
    """The random seed of the degradations."""
    write_video: bool = False
    bag_topics: Sequence[str] = ()
    """The topics of the output bag, from `select_bag_topics`. If empty, no bag is written."""
    overwrite: bool = False


def run_prediction(config: PredictionConfig) -> None:
    """Write the output of each source in `config`, and print one line per source.

    With several sources, those that an identical run completed are skipped unless
    `config.overwrite` is set.

    Raises:
        SettingsError: A degradation is invalid, or the output is locked or may not be replaced.
        SourceError: A source failed or was incomplete. The others are processed first.
        ModelError: The model cannot be loaded.
    """
    fault_spec = "+".join(config.degradations).replace(",", "+")
    condition = Condition.parse(fault_spec, config.seed) if fault_spec else Condition()
    get_detector_pool = cache(lambda: DetectorPool(config.parameters))
    paths_by_name = config.sources.resolve_paths()
    has_multiple_sources = len(paths_by_name) > 1
    entry_names = [FRAMES_FILE_NAME, OBJECTS_FILE_NAME, *MAP_NAMES]
    entry_names += [_VIDEO_FILE_NAME] * config.write_video + [_BAG_DIRECTORY_NAME] * bool(
        config.bag_topics
    )

    def predict_source(name: str, path: Path | None) -> None:
        source = config.sources.open_source(name, path)
        detector_pool = get_detector_pool()
        run_key = compute_run_key(
            source, [detector_pool], condition, config.write_video, config.bag_topics
        )
        directory = config.output_directory / (name if has_multiple_sources else "")
        if has_multiple_sources and not config.overwrite and is_run_finished(directory, run_key):
            print(f"Skipped {directory}: it is already complete")
            return
        if config.bag_topics:
            check_bag_replaceable(directory / _BAG_DIRECTORY_NAME)
        with open_result_directory(
            directory, entry_names, config.input_paths, run_key=run_key, overwrite=config.overwrite
        ) as output:
            frame_count = _write_predictions(source, detector_pool, condition, output, config)
            output.errors = source.unrecovered_errors
        print(f"Wrote {frame_count} frames to {directory}")
        check_source_complete(source)

    with lock_directory(config.output_directory) if has_multiple_sources else nullcontext():
        check_no_failures(process_sources(paths_by_name, predict_source), len(paths_by_name))


def _write_predictions(
    source: Source,
    detector_pool: DetectorPool,
    condition: Condition,
    output: ResultDirectory,
    config: PredictionConfig,
) -> int:
    """Write the files of `source` to `output`, and return the number of frames."""
    bag_writer = None
    if config.bag_topics:
        bag_file_paths = [
            output.register_file(f"{_BAG_DIRECTORY_NAME}/{name}")
            for name in get_bag_file_names(_BAG_DIRECTORY_NAME)
        ]
        bag_writer = OutputBagWriter(
            bag_file_paths[0].parent, source, detector_pool.parameters, config.bag_topics
        )
    on_statuses = bag_writer.queue_diagnostics if bag_writer else None
    runner = OfflineRunner(source, detector_pool, condition, on_statuses)

    def write_frame_maps(frame: ProcessedFrame) -> ProcessedFrame:
        write_maps(output, frame)
        return frame

    frame_count = 0
    with ExitStack() as stack:
        csv_writer = stack.enter_context(open_csv_writer(output, include_time=source.is_continuous))
        sinks: list[Callable[[ProcessedFrame], None]] = []
        if config.write_video:
            video_path = output.register_file(_VIDEO_FILE_NAME)
            video_writer = stack.enter_context(VideoWriter(video_path, source.rate_hz))
            sinks.append(lambda frame: video_writer.write_frame(_render_video_frame(frame, runner)))
        if bag_writer:
            sinks.append(stack.enter_context(bag_writer).write_frame)
        # Last, so that a row in frames.csv implies that the other sinks received the frame.
        sinks.append(csv_writer.write_frame)
        thread_count = min(get_cpu_count(), _MAX_PNG_WRITER_THREADS)
        executor = stack.enter_context(ThreadPoolExecutor(thread_count))
        frames = prefetch_items(map_bounded(executor, write_frame_maps, runner, thread_count))
        stack.enter_context(closing(frames))
        for frame in tqdm(
            frames, desc=source.name, total=len(source), leave=False, unit="frame", disable=None
        ):
            for sink in sinks:
                sink(frame)
            frame_count += 1
    for warning in runner.get_warnings():
        logger.warning("%s: %s", source.name, warning)
    return frame_count


def _render_video_frame(frame: ProcessedFrame, runner: OfflineRunner) -> Image:
    image = IMAGE_TOPICS[OVERLAY_TOPIC].render(frame.output, runner.detector_pool.parameters)
    time_seconds, stem = frame.pending_frame.time_seconds, frame.pending_frame.stem
    caption = f"{time_seconds:.2f} s" if runner.source.is_continuous else stem
    draw_caption(image, caption, line_index=2)
    return image
