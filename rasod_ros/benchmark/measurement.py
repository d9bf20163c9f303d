"""Measurement of one case in a subprocess, which isolates its startup time and memory."""

import multiprocessing
import pickle
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import psutil

from rasod_ros.benchmark.config import BenchmarkConfig
from rasod_ros.benchmark.frames import VGA_SIZE, ImagePair, format_frame_size, resize_image_pairs
from rasod_ros.benchmark.results import BenchmarkCase, BenchmarkResult, Timing
from rasod_ros.imaging.types import Image
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.raw_output import InferenceFunction

if TYPE_CHECKING:
    from rasod_ros.benchmark.baseline import BaselineDetector

T = TypeVar("T")

_MIN_CALL_COUNT = 3
_SALIENCY_MAP_COUNT = 2


def measure_case(
    case: BenchmarkCase, image_pairs_path: Path, config: BenchmarkConfig
) -> tuple[BenchmarkResult, list[Image]]:
    """Measure `case`, and return its result and the saliency maps of the first two image pairs.

    `image_pairs_path` is a pickled list of `ImagePair`. The subprocess reads it after measuring
    its startup time and memory, so that the images affect neither.

    Raises:
        RasodError: The model or the backend cannot be loaded.
        RuntimeError: The inference runtime failed, or the subprocess terminated abnormally.
    """
    if case.backend != "torch" and not case.baseline_device:
        _run_in_subprocess(_warm_disk_cache, config.get_case_parameters(case))
    return _run_in_subprocess(_measure_detector, case, image_pairs_path, config, time.monotonic())


def measure_calls(
    function: Callable[[Image, Image], object],
    image_pairs: list[ImagePair],
    duration_seconds: float,
) -> Timing:
    """Time `function` on `image_pairs` for `duration_seconds`, and for at least three calls.

    One warm-up call is excluded from the timing.
    """
    function(*image_pairs[-1])
    latencies_seconds: list[float] = []
    start_seconds, start_cpu_seconds = time.perf_counter(), time.process_time()
    deadline_seconds = start_seconds + duration_seconds
    for image_pair in cycle(image_pairs):
        call_start_seconds = time.perf_counter()
        if call_start_seconds >= deadline_seconds and len(latencies_seconds) >= _MIN_CALL_COUNT:
            break
        function(*image_pair)
        latencies_seconds.append(time.perf_counter() - call_start_seconds)
    elapsed_seconds = time.perf_counter() - start_seconds
    return Timing.from_samples(
        latencies_seconds,
        peak_hz=len(latencies_seconds) / elapsed_seconds,
        cpu_fraction=(time.process_time() - start_cpu_seconds) / elapsed_seconds,
    )


def _run_in_subprocess(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _warm_disk_cache(parameters: Parameters) -> None:
    Detector.from_parameters(parameters)


def _measure_detector(
    case: BenchmarkCase, image_pairs_path: Path, config: BenchmarkConfig, spawn_time_seconds: float
) -> tuple[BenchmarkResult, list[Image]]:
    detector: Detector | BaselineDetector
    run_network: InferenceFunction
    if case.baseline_device:
        # Imported lazily, so that torch does not add to the startup time of the other cases.
        from rasod_ros.benchmark import baseline

        detector = baseline.BaselineDetector(case)
        run_network, device = detector.run_network, detector.device
    else:
        detector = Detector.from_parameters(config.get_case_parameters(case))
        run_network, device = detector.selection.backend, detector.selection.backend.device

    def run_detector(rgb: Image, thermal: Image) -> Image:
        result = detector(rgb, thermal)
        # The attributes of `Result` are lazy, so they are read to include their cost.
        _ = result.reliability
        return result.saliency

    black_image = np.zeros((*VGA_SIZE[::-1], 3), np.uint8)
    run_detector(black_image, black_image[..., 0])
    startup_seconds = time.monotonic() - spawn_time_seconds
    memory_mb = psutil.Process().memory_info().rss / 1e6

    image_pairs = pickle.loads(image_pairs_path.read_bytes())
    resize_image = detector.preprocessing.resize_image
    network_inputs = [(resize_image(rgb), resize_image(thermal)) for rgb, thermal in image_pairs]
    network_timing = measure_calls(run_network, network_inputs, config.duration_seconds)
    detector_timings = {
        format_frame_size(frame_size): measure_calls(
            run_detector, resize_image_pairs(image_pairs, frame_size), config.duration_seconds
        )
        for frame_size in config.frame_sizes
    }
    return (
        BenchmarkResult(case, device, startup_seconds, memory_mb, network_timing, detector_timings),
        [run_detector(*image_pair) for image_pair in image_pairs[:_SALIENCY_MAP_COUNT]],
    )
