"""Evaluation of existing saliency maps: image files, or a topic recorded in a bag."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from rasod_ros.data.bag.messages import DIAGNOSTIC_ARRAY_TYPE
from rasod_ros.data.bag.source import BagSource
from rasod_ros.data.bag.stamped_images import StampedImage, list_stamped_images
from rasod_ros.data.bag.topics import find_saliency_topic
from rasod_ros.data.conditions import CLEAN
from rasod_ros.data.dataset import index_images_by_stem
from rasod_ros.data.images import read_image, read_mask
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.evaluation.accumulator import get_unscored_mask_warnings
from rasod_ros.evaluation.metrics import FrameScorer, MetricSums
from rasod_ros.evaluation.results import EvaluationResult
from rasod_ros.evaluation.stream_statistics import DurationHistogram, FlickerMeter, compute_rates_hz
from rasod_ros.imaging.types import CAMERAS, Image
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND
from rasod_ros.utils.concurrency import get_cpu_count, map_bounded

logger = logging.getLogger(__name__)

_SampleLoader = Callable[[], tuple[Image, Image]]
"""Returns a saliency map and its mask."""
_FLICKER_MAP_SIZE = (256, 192)


def evaluate_map_files(
    source_name: str, mask_directory: Path, prediction_directory: Path, scorer: FrameScorer
) -> EvaluationResult:
    """Score the maps of a dataset, matched to the masks by stem.

    Args:
        source_name: The dataset's name.
        mask_directory: The ground truth.
        prediction_directory: The maps are in it, in its subdirectory `source_name`, or in
            `saliency/` of either.
        scorer: Computes the metrics.

    Raises:
        SourceError: A mask has no map.
        FrameError: A map or a mask cannot be read.
    """
    map_directory = _find_map_directory(prediction_directory, source_name)
    map_paths = index_images_by_stem(map_directory)
    mask_paths = index_images_by_stem(mask_directory)
    if missing_stems := [stem for stem in mask_paths if stem not in map_paths]:
        raise SourceError(
            f"{map_directory} has no map for {len(missing_stems)} of the {len(mask_paths)} masks "
            f"of {source_name}, such as {missing_stems[0]}"
        )
    warnings = []
    if unmatched_stems := map_paths.keys() - mask_paths.keys():
        warnings.append(
            f"{mask_directory} has no mask for {len(unmatched_stems)} of {len(map_paths)} maps, "
            f"such as {min(unmatched_stems)}"
        )

    def load_sample(stem: str) -> tuple[Image, Image]:
        return _convert_to_saliency_map(read_image(map_paths[stem])), read_mask(mask_paths[stem])

    loaders = (partial(load_sample, stem) for stem in mask_paths)
    metric_sums = _score_samples(loaders, source_name, len(mask_paths), scorer)
    return EvaluationResult(
        source_name=source_name,
        model_name=str(prediction_directory),
        condition_name=CLEAN,
        frame_count=metric_sums.frame_count,
        scored_frame_count=metric_sums.frame_count,
        metrics=metric_sums.compute_means(),
        warnings=warnings,
    )


def evaluate_stamped_map_files(
    bag: BagSource, prediction_directory: Path, scorer: FrameScorer
) -> EvaluationResult:
    """Score the maps in `prediction_directory`, named by stamp, against the masks of `bag`.

    Raise `SourceError` if no map has the stamp of a mask.
    """
    maps = list_stamped_images(_find_map_directory(prediction_directory, bag.name))
    result = _evaluate_stamped_maps(
        bag, maps[:: bag.selection.stride], str(prediction_directory), scorer
    )
    if not result.metrics:
        raise SourceError(f"no map in {prediction_directory} has the stamp of a mask of {bag.name}")
    return result


def evaluate_recorded_topic(
    bag: BagSource, requested_topic: str, scorer: FrameScorer
) -> EvaluationResult:
    """Score a saliency topic of `bag`, and measure its rate, latency and flicker.

    An empty `requested_topic` selects the topic by name. Raise `SourceError` if the topic is
    absent or ambiguous, or has no map in the selected time range.
    """
    topic = find_saliency_topic(bag.reader, requested_topic)
    flicker_meter, latencies = FlickerMeter(), DurationHistogram()
    decode_errors: list[str] = []

    def iter_decoded_maps() -> Iterator[StampedImage]:
        for stamped_map in islice(bag.iter_stamped_images(topic), 0, None, bag.selection.stride):
            try:
                saliency = _convert_to_saliency_map(stamped_map.read_image())
            except FrameError as error:
                if (message := f"a message of {topic} was skipped: {error}") not in decode_errors:
                    logger.warning("%s: %s", bag.name, message)
                    decode_errors.append(message)
                continue
            scale = np.float32(255 if saliency.dtype == np.uint8 else 1)
            resized = cv2.resize(saliency, _FLICKER_MAP_SIZE)
            flicker_meter.add_map(resized.astype(np.float32) / scale)
            latency_ns = stamped_map.log_time_ns - stamped_map.stamp_ns
            latencies.add_duration(latency_ns / NANOSECONDS_PER_SECOND)
            yield dataclasses.replace(stamped_map, read_image=partial(np.asarray, saliency))

    result = _evaluate_stamped_maps(bag, iter_decoded_maps(), f"recorded {topic}", scorer)
    if not result.frame_count:
        raise SourceError(f"{bag.name} has no map on {topic} between --start and --end")
    duration_seconds = (bag.end_ns - bag.start_ns) / NANOSECONDS_PER_SECOND
    reliability_topic = f"{topic.removesuffix('/compressed')}/reliability"
    return replace(
        result,
        reliability=_compute_recorded_reliability(bag, reliability_topic),
        duration_seconds=round(duration_seconds, 3),
        rates_hz=compute_rates_hz({"output": result.frame_count}, duration_seconds),
        flicker=flicker_meter.compute_mean(),
        latency_ms=latencies.compute_percentiles_ms(),
        warnings=decode_errors + result.warnings,
    )


def _evaluate_stamped_maps(
    bag: BagSource, maps: Iterable[StampedImage], model_name: str, scorer: FrameScorer
) -> EvaluationResult:
    mask_matcher, frame_count = bag.create_mask_matcher(), 0

    def load_sample(stamped_map: StampedImage, mask: Image) -> tuple[Image, Image]:
        return _convert_to_saliency_map(stamped_map.read_image()), mask

    def iter_loaders() -> Iterator[_SampleLoader]:
        nonlocal frame_count
        for stamped_map in maps:
            frame_count += 1
            if mask_matcher is None:
                continue
            mask = mask_matcher.match_mask(stamped_map.stamp_ns, stamped_map.log_time_ns)
            if mask is not None:
                yield partial(load_sample, stamped_map, mask)

    metric_sums = _score_samples(iter_loaders(), bag.name, bag.mask_count, scorer)
    return EvaluationResult(
        source_name=bag.name,
        model_name=model_name,
        condition_name=CLEAN,
        frame_count=frame_count,
        scored_frame_count=metric_sums.frame_count,
        metrics=metric_sums.compute_means(),
        warnings=[
            *bag.read_errors,
            *get_unscored_mask_warnings(bag.mask_count, metric_sums.frame_count),
        ],
    )


def _compute_recorded_reliability(bag: BagSource, topic: str) -> dict[str, float]:
    topic_info = bag.reader.topics.get(topic)
    if topic_info is None or topic_info.message_type != DIAGNOSTIC_ARRAY_TYPE:
        return {}
    sums, message_count = dict.fromkeys(map(str, CAMERAS), 0.0), 0
    for _, message in bag.reader.iter_messages([topic], bag.start_ns, bag.stop_ns):
        message_count += 1
        for status in message.status:
            if status.name in sums:
                sums[status.name] += sum(
                    float(entry.value) for entry in status.values if entry.key == "reliability"
                )
    return {camera: total / message_count for camera, total in sums.items() if message_count}


def _score_samples(
    loaders: Iterable[_SampleLoader], label: str, sample_count: int, scorer: FrameScorer
) -> MetricSums:
    scorer.reserve_workers(sample_count)
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        frame_sums = map_bounded(
            executor, lambda loader: scorer.score_frame(*loader()), loaders, get_cpu_count() + 1
        )
        progress = tqdm(
            frame_sums, desc=label, total=sample_count, leave=False, unit="frame", disable=None
        )
        return sum(progress, MetricSums())


def _find_map_directory(prediction_directory: Path, source_name: str) -> Path:
    directory = prediction_directory
    for name in (source_name, "saliency"):
        if (directory / name).is_dir():
            directory /= name
    return directory


def _convert_to_saliency_map(image: Image) -> Image:
    """Return `image` with one channel, as uint8 or as floats in [0, 1]."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if image.dtype == np.uint16:
        return image / np.float32(65535)
    if image.dtype != np.uint8 and not (image.min() >= 0 and image.max() <= 1):
        raise FrameError(f"a {image.dtype} map has values outside [0, 1]; save it in 8 bits")
    return image
