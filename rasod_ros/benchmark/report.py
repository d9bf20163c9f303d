"""Formatting of a benchmark report as tables and as JSON."""

import json
import platform

import msgspec

from rasod_ros.benchmark.results import (
    BASELINE_NAME,
    BenchmarkCase,
    BenchmarkReport,
    BenchmarkResult,
    Timing,
)
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.openvino import get_cpu_name, get_cpu_precisions
from rasod_ros.utils.concurrency import get_cpu_count
from rasod_ros.utils.tables import Table, format_number

_CASE_COLUMNS = ("Model", "Backend", "Precision", "Input")
_TIMING_COLUMNS = ("p50 ms", "p99 ms", "Peak Hz", "CPU %")


def build_tables(report: BenchmarkReport) -> list[Table]:
    """Return the network, detector, node and failure tables of `report`, omitting empty ones."""
    results = report.results
    baseline = next((result for result in results if result.case.name == BASELINE_NAME), None)
    tables = [
        Table(
            f"The network alone, on {_describe_hardware()}",
            [*_CASE_COLUMNS, "Calls", *_TIMING_COLUMNS, "× baseline", "Error", "Start s", "MB"],
            [_format_network_row(result, baseline) for result in results],
            len(_CASE_COLUMNS),
        ),
        Table(
            "A whole Detector call",
            [*_CASE_COLUMNS, "Frame", "Calls", *_TIMING_COLUMNS, "× baseline"],
            [
                _format_detector_row(result, frame_size, baseline)
                for result in results
                for frame_size in result.detector_timings
            ],
            len(_CASE_COLUMNS) + 1,
        ),
        Table(
            f"Topic to topic through the node, with cameras at {report.camera_rate_hz:g} Hz",
            [*_CASE_COLUMNS, "Frame", "Missed", *_TIMING_COLUMNS, "Start s", "MB"],
            [
                _format_node_row(result, frame_size)
                for result in results
                for frame_size in result.node_timings
            ],
            len(_CASE_COLUMNS) + 1,
        ),
        Table(
            "The node without its network",
            [*_CASE_COLUMNS, "Frame", "Added ms", "Echo ms", "× echo", "Idle CPU %"],
            [
                _format_overhead_row(result, frame_size)
                for result in results
                for frame_size in result.node_overheads
            ],
            len(_CASE_COLUMNS) + 1,
        ),
        Table(
            "Not measured",
            [*_CASE_COLUMNS, "Cause"],
            [[*_format_case(failure.case), failure.cause] for failure in report.failures],
            len(_CASE_COLUMNS) + 1,
        ),
    ]
    return [table for table in tables if table.rows]


def format_json(report: BenchmarkReport) -> str:
    """Serialize `report` and a description of the hardware as an indented JSON document."""
    document = {
        "machine": _describe_hardware(),
        "camera_hz": report.camera_rate_hz,
        "figures": report.results,
        "failures": report.failures,
    }
    return json.dumps(msgspec.to_builtins(document), indent=2) + "\n"


def _describe_hardware() -> str:
    gpu = find_gpu()
    cpu_features = f"{platform.machine()}; {', '.join(get_cpu_precisions())}"
    gpu_name = gpu.name if gpu else "no GPU"
    return f"{get_cpu_count()} cores of {get_cpu_name()} ({cpu_features}), {gpu_name}"


def _format_network_row(result: BenchmarkResult, baseline: BenchmarkResult | None) -> list[str]:
    baseline_timing = baseline.network_timing if baseline else None
    return [
        *_format_case(result.case),
        *_format_timing_with_speedup(result.network_timing, baseline_timing),
        format_number(result.saliency_error, 4),
        format_number(result.startup_seconds, 1),
        format_number(result.memory_mb, 0),
    ]


def _format_detector_row(
    result: BenchmarkResult, frame_size: str, baseline: BenchmarkResult | None
) -> list[str]:
    baseline_timing = baseline.detector_timings[frame_size] if baseline else None
    return [
        *_format_case(result.case),
        frame_size,
        *_format_timing_with_speedup(result.detector_timings[frame_size], baseline_timing),
    ]


def _format_node_row(result: BenchmarkResult, frame_size: str) -> list[str]:
    node_timing = result.node_timings[frame_size]
    return [
        *_format_case(result.case),
        frame_size,
        f"{node_timing.sent_count - node_timing.timing.count} of {node_timing.sent_count}",
        *_format_timing(node_timing.timing),
        format_number(result.node_startup_seconds, 1),
        format_number(node_timing.memory_mb, 0),
    ]


def _format_overhead_row(result: BenchmarkResult, frame_size: str) -> list[str]:
    overhead = result.node_overheads[frame_size]
    values = (overhead.added_ms, overhead.echo_ms, overhead.added_ms / overhead.echo_ms)
    return [
        *_format_case(result.case),
        frame_size,
        *(format_number(value, 1) for value in values),
        format_number(overhead.idle_cpu_percent, 0),
    ]


def _format_case(case: BenchmarkCase) -> list[str]:
    backend = f"{case.backend} (CUDA)" if case.baseline_device == "cuda" else case.backend
    return [case.name, backend, case.precision, str(case.input_size)]


def _format_timing_with_speedup(timing: Timing, baseline_timing: Timing | None) -> list[str]:
    speedup = baseline_timing.p50_ms / timing.p50_ms if baseline_timing else None
    return [str(timing.count), *_format_timing(timing), format_number(speedup, 1)]


def _format_timing(timing: Timing) -> list[str]:
    latencies = (format_number(ms, 2 if ms < 2 else 1) for ms in (timing.p50_ms, timing.p99_ms))
    return [*latencies, format_number(timing.peak_hz, 1), format_number(timing.cpu_percent, 0)]
