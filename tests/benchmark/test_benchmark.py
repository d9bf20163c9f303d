import contextlib
import json
import time

import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.benchmark.frames import sample_image_pairs
from rasod_ros.benchmark.measurement import measure_calls
from rasod_ros.benchmark.report import build_tables
from rasod_ros.benchmark.results import (
    BASELINE_NAME,
    BenchmarkCase,
    BenchmarkFailure,
    BenchmarkReport,
    BenchmarkResult,
    Timing,
)
from rasod_ros.data.factory import open_source
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.images import compute_mean_absolute_error


def make_result(name, network_seconds, detector_seconds):
    network_timing, detector_timing = (
        Timing.from_samples([seconds], peak_hz=1, cpu_fraction=1)
        for seconds in (network_seconds, detector_seconds)
    )
    case = BenchmarkCase(name, "", "torch", "fp32", 352)
    return BenchmarkResult(case, "CPU", 1, 1, network_timing, {"640x480": detector_timing})


def test_bench_measures_network_detector_and_node(run_cli, ros_session, tmp_path, monkeypatch):
    # `ros_session` has already initialized rclpy.
    monkeypatch.setattr(
        "rasod_ros.ros.tools.workflows.open_isolated_ros_context", contextlib.nullcontext
    )
    json_path, markdown_path = tmp_path / "bench.json", tmp_path / "bench.md"
    process = run_cli(
        *("bench", "--no-baseline", "--frames", "160x120", "--seconds", 1),
        *("--backend", "openvino", "--precision", "fp32", "--input-size", 64),
        *("--json", json_path, "--markdown", markdown_path),
    )
    assert process.returncode == 0, process.stdout + process.stderr
    (result,) = json.loads(json_path.read_text())["figures"]
    assert list(result["subject"]) == [
        "name",
        "model",
        "backend",
        "precision",
        "input_size",
        "plain",
    ]
    assert result["error"] == 0
    node_timing = result["node"]["160x120"]
    for timing in (result["network"], result["calls"]["160x120"], node_timing["timing"]):
        assert 0 < timing["p50_ms"] <= timing["p99_ms"]
    assert 0 < node_timing["timing"]["count"] <= node_timing["sent"] == 30
    assert min(result["start_s"], result["node_start_s"], node_timing["memory_mb"]) > 0
    assert markdown_path.read_text().count("| lite | openvino | fp32 | 64 |") == 4
    overhead = result["node_overhead"]["160x120"]
    assert list(overhead) == ["added_ms", "echo_ms", "idle_cpu_percent"]
    assert overhead["echo_ms"] > 0


def test_unsupported_precision_exits_with_error(run_cli):
    process = run_cli("bench", "--no-node", "--backend", "torch", "--precision", "int8")
    assert process.returncode == 1
    assert "cannot run the model with backend torch in precision int8" in process.stderr


@pytest.mark.parametrize("frame_sizes", ["640", "0x480", "9000x9000", "640x480,"])
def test_invalid_frame_size_is_usage_error(run_cli, capsys, frame_sizes):
    with pytest.raises(SystemExit):
        run_cli("bench", "--frames", frame_sizes)
    assert "is not a size such as 640x480" in capsys.readouterr().err


def test_measured_latency_is_at_least_call_duration():
    timing = measure_calls(lambda *_: time.sleep(0.01), [(None, None)], duration_seconds=0)
    assert timing.count == 3
    assert timing.p50_ms >= 10
    assert timing.peak_hz <= 100


def test_speedup_is_relative_to_corresponding_baseline_timing():
    results = [make_result(BASELINE_NAME, 1.0, 1.2), make_result("lite", 0.02, 0.03)]
    failure = BenchmarkFailure(BenchmarkCase("lite", "", "tensorrt", "fp16", 192), "no TensorRT")
    network_row, detector_row, failure_row = (
        dict(zip(table.header, table.rows[-1], strict=True))
        for table in build_tables(BenchmarkReport(results, [failure], 30))
    )
    assert (network_row["× baseline"], detector_row["× baseline"]) == ("50.0", "40.0")
    assert failure_row["Cause"] == "no TensorRT"


def test_single_frame_source_yields_distinct_images(dataset_directory):
    rgb_path, thermal_path = (next((dataset_directory / name).iterdir()) for name in ("RGB", "T"))
    image_pairs = sample_image_pairs(open_source(rgb_path=rgb_path, thermal_path=thermal_path))
    distinct_images = {image.tobytes() for image_pair in image_pairs for image in image_pair}
    assert len(distinct_images) == 2 * len(image_pairs) > 2


@pytest.mark.parametrize(("backend", "suffix"), [("torch", "safetensors"), ("openvino", "onnx")])
def test_baseline_detector_matches_detector(source_frame, backend, suffix):
    pytest.importorskip("torch")
    from rasod_ros.benchmark.baseline import BaselineDetector

    path = str(get_resource_path(f"models/lite.{suffix}"))
    images = source_frame.rgb, source_frame.thermal
    expected = Detector(path, backend, "fp32", 64)(*images).saliency
    case = BenchmarkCase(BASELINE_NAME, path, backend, "fp32", 64, "cpu")
    assert compute_mean_absolute_error(BaselineDetector(case)(*images).saliency, expected) < 1e-3
    assert np.ptp(expected) > 0.1
