"""Benchmark cases and their results. `field(name=...)` sets the key in the JSON report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, field

from rasod_ros.utils.percentiles import compute_percentile

BASELINE_NAME = "baseline"


class BenchmarkCase(Struct, frozen=True):
    """One model with one backend, precision and input size. `name` labels it in the report."""

    name: str
    model: str
    backend: str
    precision: str
    input_size: int
    baseline_device: Literal["", "cpu", "cuda"] = field(default="", name="plain")
    """If set, the network runs on this device without any of this package's optimizations."""


class Timing(Struct, frozen=True):
    """Latency percentiles of `count` samples, the maximum throughput and the CPU load."""

    count: int
    p50_ms: float
    p99_ms: float
    peak_hz: float
    cpu_percent: float
    """100 is one fully loaded core."""

    @classmethod
    def from_samples(
        cls, latencies_seconds: Sequence[float], *, peak_hz: float, cpu_fraction: float
    ) -> "Timing":
        """Summarize `latencies_seconds`. `cpu_fraction` is CPU time divided by elapsed time."""
        return cls(
            count=len(latencies_seconds),
            p50_ms=1000 * compute_percentile(latencies_seconds, 50),
            p99_ms=1000 * compute_percentile(latencies_seconds, 99),
            peak_hz=peak_hz,
            cpu_percent=100 * cpu_fraction,
        )


class NodeTiming(Struct, frozen=True):
    """The node's topic-to-topic timing for `sent_count` image pairs, and its resident memory."""

    timing: Timing
    sent_count: int = field(name="sent")
    memory_mb: float


class NodeOverhead(Struct, frozen=True):
    """The node's costs excluding its network, with 16-bit thermal images."""

    added_ms: float
    """The median latency to `saliency` and `saliency/uncertainty`, less the network's."""
    echo_ms: float
    """The median latency of a node that only moves the same serialized messages."""
    idle_cpu_percent: float
    """The load at the camera rate while no output has a subscriber."""


class BenchmarkResult(Struct):
    """The measurements of one case. The dictionaries are keyed by frame size, such as 640x480."""

    case: BenchmarkCase = field(name="subject")
    device: str
    startup_seconds: float = field(name="start_s")
    """The time from process start to the first result, with a warm disk cache."""
    memory_mb: float
    network_timing: Timing = field(name="network")
    detector_timings: dict[str, Timing] = field(name="calls")
    saliency_error: float | None = field(default=None, name="error")
    """The mean absolute difference from the saliency of the same model's first fp32 case."""
    node_timings: dict[str, NodeTiming] = field(default_factory=dict, name="node")
    node_overheads: dict[str, NodeOverhead] = field(default_factory=dict, name="node_overhead")
    node_startup_seconds: float | None = field(default=None, name="node_start_s")


class BenchmarkFailure(Struct, frozen=True):
    """A case that could not be measured, and the one-line error message."""

    case: BenchmarkCase = field(name="subject")
    cause: str


@dataclass(frozen=True)
class BenchmarkReport:
    """The outcome of all cases. `camera_rate_hz` is the rate at which the node received frames."""

    results: list[BenchmarkResult]
    failures: list[BenchmarkFailure]
    camera_rate_hz: float
