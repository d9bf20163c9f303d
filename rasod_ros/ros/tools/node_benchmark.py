"""The measurements through ROS of `rasod bench`."""

import sys
import time
from collections.abc import Mapping, Sequence

from rasod_ros.benchmark.frames import (
    VGA_SIZE,
    ImagePair,
    convert_thermal_to_counts,
    format_frame_size,
    resize_image_pairs,
    to_source_frames,
)
from rasod_ros.benchmark.results import BenchmarkResult, NodeOverhead, NodeTiming, Timing
from rasod_ros.data.source import SourceFrame
from rasod_ros.imaging.types import Size
from rasod_ros.parameters import Parameters, format_ros_arguments
from rasod_ros.ros.tools import echo_node
from rasod_ros.ros.tools.latency_meter import LatencyMeter
from rasod_ros.ros.tools.node_process import start_node_process
from rasod_ros.utils.percentiles import compute_percentile

_ECHO_COMMAND = (sys.executable, "-m", echo_node.__name__)
# The overhead is measured at a rate at which no frame waits for the previous one.
_MAX_OVERHEAD_RATE_HZ = 12.0
_MAX_OVERHEAD_DUTY_CYCLE = 0.5

FramesBySize = Mapping[str, list[SourceFrame]]


def measure_node(
    result: BenchmarkResult,
    *,
    parameters: Parameters,
    image_pairs: list[ImagePair],
    frame_sizes: Sequence[Size],
    duration_seconds: float,
    rate_hz: float,
) -> None:
    """Start nodes with `parameters`, and set the node's timings and overheads in `result`.

    For each of `frame_sizes`, publishes `image_pairs` at `rate_hz` for `duration_seconds`.
    Raises `RasodError` if the node exits or publishes no output.
    """
    arguments = [*format_ros_arguments(parameters), "--log-level", "error"]
    pairs_by_size = {
        format_frame_size(size): resize_image_pairs(image_pairs, size) for size in frame_sizes
    }
    first_frames = to_source_frames(resize_image_pairs(image_pairs, VGA_SIZE))
    start_seconds = time.monotonic()
    with start_node_process(arguments) as node:
        meter = LatencyMeter(node, _get_output_timeout_seconds(result))
        meter.subscribe(["saliency"], first_frames, rate_hz)
        result.node_startup_seconds = time.monotonic() - start_seconds
        for size_name, pairs in pairs_by_size.items():
            frames = to_source_frames(pairs)
            stamps_ns, cpu_fraction = meter.stream_frames(frames, rate_hz, duration_seconds)
            timing = Timing.from_samples(
                meter.collect_latencies(stamps_ns),
                peak_hz=meter.measure_peak_rate(frames, duration_seconds / 3),
                cpu_fraction=cpu_fraction,
            )
            memory_mb = meter.process.memory_info().rss / 1e6
            result.node_timings[size_name] = NodeTiming(timing, len(stamps_ns), memory_mb)
    raw_frames = {
        size_name: to_source_frames(convert_thermal_to_counts(pairs))
        for size_name, pairs in pairs_by_size.items()
    }
    _measure_overheads(result, arguments, raw_frames, duration_seconds, rate_hz)


def _measure_overheads(
    result: BenchmarkResult,
    arguments: Sequence[str],
    frames_by_size: FramesBySize,
    duration_seconds: float,
    camera_rate_hz: float,
) -> None:
    timeout_seconds = _get_output_timeout_seconds(result)
    max_rate_hz = _MAX_OVERHEAD_DUTY_CYCLE * 1000 / result.network_timing.p50_ms
    rate_hz = min(camera_rate_hz, _MAX_OVERHEAD_RATE_HZ, max_rate_hz)

    def measure_latency_ms(meter: LatencyMeter, frames: list[SourceFrame]) -> float:
        stamps_ns, _ = meter.stream_frames(frames, rate_hz, duration_seconds)
        return 1000 * compute_percentile(meter.collect_latencies(stamps_ns), 50)

    first_frames = next(iter(frames_by_size.values()))
    with start_node_process(command=_ECHO_COMMAND) as node:
        meter = LatencyMeter(node, timeout_seconds)
        meter.subscribe(echo_node.MAP_TOPICS, first_frames, rate_hz)
        echo_ms = {
            name: measure_latency_ms(meter, sized_frames)
            for name, sized_frames in frames_by_size.items()
        }
    with start_node_process(arguments) as node:
        meter = LatencyMeter(node, timeout_seconds)
        node.wait_until_ready()
        idle_fractions = {
            name: meter.stream_frames(frames, camera_rate_hz, duration_seconds)[1]
            for name, frames in frames_by_size.items()
        }
        meter.subscribe(echo_node.MAP_TOPICS, first_frames, rate_hz)
        for name, frames in frames_by_size.items():
            latency_ms = measure_latency_ms(meter, frames)
            added_ms = latency_ms - float(node.inference_values["network p50 ms"])
            result.node_overheads[name] = NodeOverhead(
                added_ms, echo_ms[name], 100 * idle_fractions[name]
            )


def _get_output_timeout_seconds(result: BenchmarkResult) -> float:
    """Return a timeout that covers the frame that is being processed and the one that is queued."""
    return 0.2 + 3 * result.network_timing.p99_ms / 1000
