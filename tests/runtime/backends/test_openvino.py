import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.errors import BackendError
from rasod_ros.runtime.backends import openvino as openvino_backend
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.openvino import load_network, parse_precisions
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.runtime.reference import ReferenceOutput
from rasod_ros.utils.cache import CacheEntry
from rasod_ros.utils.resources import get_resource_path

ONNX_PATH = get_resource_path("models/lite.onnx")


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        pytest.param(["FP32", "INT8", "BIN"], ["fp32", "int8"], id="AVX2"),
        pytest.param(["BF16", "WINOGRAD", "FP32", "INT8"], ["bf16", "fp32", "int8"], id="bf16"),
        pytest.param(
            ["BF16", "FP32", "FP16", "INT8"], ["fp32", "bf16", "fp16", "int8"], id="avx2_vnni_2"
        ),
        pytest.param(["FP16", "FP32", "INT8", "BIN"], ["fp32", "fp16", "int8"], id="Arm"),
    ],
)
def test_preferred_float_type_is_bf16_if_computed_natively_and_otherwise_fp32(
    capabilities, expected
):
    assert parse_precisions(capabilities) == expected


@pytest.mark.parametrize(
    ("architecture", "model_path", "expected"),
    [("x86_64", None, "int8"), ("aarch64", None, "fp32"), ("x86_64", ONNX_PATH, "fp32")],
)
def test_auto_without_bf16_selects_int8_only_for_the_bundled_model_on_x86(
    monkeypatch, architecture, model_path, expected
):
    monkeypatch.setattr(openvino_backend, "get_cpu_precisions", lambda: ["fp32", "int8"])
    monkeypatch.setattr("platform.machine", lambda: architecture)
    assert Detector(model_path, "openvino", input_size=64).selection.backend.precision == expected


def test_unsupported_precision_is_rejected(monkeypatch):
    monkeypatch.setattr(openvino_backend, "get_cpu_precisions", lambda: ["fp32", "int8"])
    with pytest.raises(BackendError, match="precision bf16; set precision to auto or fp32 or int8"):
        Detector(ONNX_PATH, "openvino", "bf16")


@pytest.mark.skipif(bool(find_gpu()), reason="there is a GPU")
def test_without_a_gpu_auto_selects_openvino_and_tensorrt_raises(detector):
    assert (detector.selection.backend.name, detector.selection.fell_back) == ("openvino", False)
    with pytest.raises(BackendError, match="needs an NVIDIA GPU"):
        Detector(backend="tensorrt")


def test_auto_falls_back_to_fp32_when_bf16_fails(monkeypatch, caplog):
    def load_unless_bf16(model, input_size, precision, _cpu_threads):
        if precision == "bf16":
            raise BackendError("injected failure")
        return load_network(model, input_size, precision)

    monkeypatch.setattr(openvino_backend, "get_cpu_precisions", lambda: ["bf16", "fp32"])
    monkeypatch.setattr(openvino_backend, "load_network", load_unless_bf16)
    assert Detector(backend="openvino").selection.backend.precision == "fp32"
    assert "from bf16 to fp32: injected failure" in caplog.text
    with pytest.raises(BackendError, match="injected failure"):
        Detector(backend="openvino", precision="bf16")


def test_cpu_threads_applies_to_compiled_and_cached_networks(empty_cache_directory, source_frame):
    detectors = [
        Detector(backend="openvino", input_size=64, cpu_threads=count) for count in (1, 0, 1)
    ]
    compiled, default, cached = (
        detector.selection.backend._network.thread_count for detector in detectors
    )
    assert compiled == cached == 1
    assert default == load_network(load_model(), 64, "fp32").thread_count
    maps = [detector(source_frame.rgb, source_frame.thermal).saliency for detector in detectors]
    np.testing.assert_allclose(maps[0], maps[1], atol=1 / 255)


def test_deviation_from_the_stored_reference_is_rejected():
    model = load_model()
    network = load_network(model, 64, "fp32")
    reference = ReferenceOutput.from_inference(lambda rgb, thermal: network(rgb, thermal // 2), 64)
    with pytest.raises(BackendError, match="OpenVINO in fp32 deviates from the model's reference"):
        load_network(model.with_metadata(reference=reference), 64, "fp32")


def test_cache_hit_skips_compilation_and_invalid_entry_is_rebuilt(
    empty_cache_directory, monkeypatch, source_frame
):
    def compute_saliency():
        detector = Detector(backend="openvino", input_size=64)
        return detector(source_frame.rgb, source_frame.thermal).saliency

    expected = compute_saliency()
    with monkeypatch.context() as patch:
        patch.delattr(openvino_backend, "compile_graph")
        np.testing.assert_array_equal(compute_saliency(), expected)
    monkeypatch.setattr(
        CacheEntry, "read", lambda entry: b"invalid" if "openvino" in entry.path.name else None
    )
    np.testing.assert_array_equal(compute_saliency(), expected)
