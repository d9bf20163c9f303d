"""Real engine builds with TensorRT-RTX, which needs no GPU."""

import pytest

trt = pytest.importorskip("tensorrt_rtx")

from rasod_ros import Detector
from rasod_ros.errors import BackendError, ModelError
from rasod_ros.runtime.backends.cuda.gpu import GpuInfo, find_gpu
from rasod_ros.runtime.backends.tensorrt import builder
from rasod_ros.runtime.backends.tensorrt.backend import make_tensorrt_graph
from rasod_ros.runtime.backends.tensorrt.library import get_tensorrt_logger, is_tensorrt_rtx
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.runtime.onnx_passes.targets import optimize_for_tensorrt

pytestmark = pytest.mark.skipif(
    bool(find_gpu()) or not is_tensorrt_rtx(), reason="covered by test_on_gpu.py"
)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_engine_builds_with_its_weights(calibrated_model, precision):
    input_size = calibrated_model.info.preprocessing.size
    graph = make_tensorrt_graph(calibrated_model, input_size, precision)
    assert len(builder.build_engine(graph)) > len(graph) / 4


def test_int8_graph_for_standard_tensorrt_parses():
    model, trt_builder = load_model(), trt.Builder(get_tensorrt_logger())
    network = trt_builder.create_network(0)
    parser = trt.OnnxParser(network, get_tensorrt_logger())
    assert parser.parse(
        optimize_for_tensorrt(model.graph, 64, "int8", model.int8_ranges, is_rtx=False)
    )
    assert any(layer.type == trt.LayerType.QUANTIZE for layer in network)


def test_failed_build_for_the_current_gpu_falls_back_to_a_portable_engine(monkeypatch, caplog):
    # There is no driver, so the real builder cannot target the current GPU.
    monkeypatch.setattr(builder, "find_gpu", lambda: GpuInfo("H100", (9, 0)))
    graph = make_tensorrt_graph(load_model(), 64, "fp16")
    assert len(builder.build_engine(graph)) > len(graph) / 4
    assert "cannot target H100" in caplog.text


@pytest.mark.parametrize(
    ("gpu", "expected_message"),
    [
        (GpuInfo("H100", (9, 0)), r"no target for H100 \(compute capability 9.0\).*\[tensorrt\]"),
        (GpuInfo("RTX 4060", (8, 9)), "see its error on stderr"),
    ],
)
def test_failed_build_reports_an_unsupported_gpu(monkeypatch, gpu, expected_message):
    monkeypatch.setattr(builder, "find_gpu", lambda: gpu)
    monkeypatch.setattr(trt.Builder, "build_serialized_network", lambda *_: None)
    with pytest.raises(BackendError, match=f"TensorRT-RTX .* cannot build .*{expected_message}"):
        builder.build_engine(make_tensorrt_graph(load_model(), 64, "fp16"))


def test_export_writes_an_engine_and_its_sidecar(run_cli, tmp_path):
    path = tmp_path / "robot.engine"
    assert run_cli("export", "--out", path, "--input-size", 128).returncode == 0
    engine_model = load_model(path)
    assert path.stat().st_size > 5_000_000
    assert engine_model.info.preprocessing.size == engine_model.get_reference(128).size == 128
    assert engine_model.info.calibration == load_model().info.other_calibrations[128]
    with pytest.raises(BackendError, match="only with TensorRT on an NVIDIA GPU"):
        Detector(path)
    (tmp_path / "robot.engine.json").unlink()
    with pytest.raises(ModelError, match="copy it with the engine"):
        Detector(path)
