"""Tests that need a real GPU. `make gpu-check` runs them, and fails without one."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from unittest import mock

import pytest

from rasod_ros import Detector
from rasod_ros.runtime.backends.cuda.gpu import require_gpu
from rasod_ros.runtime.backends.tensorrt.library import is_tensorrt_rtx
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.images import compute_mean_absolute_error

pytestmark = pytest.mark.skipif(not os.getenv("RASOD_GPU_CHECK"), reason="run `make gpu-check`")

MAX_MEAN_ERRORS = {"fp32": 0.001, "fp16": 0.003, "bf16": 0.01, "int8": 0.015}


@pytest.fixture(autouse=True, scope="module")
def gpu_info():
    return require_gpu()


def assert_matches_cpu(detector, model_path, scene):
    """Compare `detector` with OpenVINO in fp32, from a second thread as in the node."""
    cpu_detector, backend = Detector(model_path, "openvino", "fp32"), detector.selection.backend
    assert backend.supports_resizing, detector.selection
    for frame in (scene[40], scene[200]):
        # cuda_cases.py covers the resize, whose rounding would mask a small error here.
        rgb, thermal = map(detector.preprocessing.resize_image, (frame.rgb, frame.thermal))
        for images in ((rgb, thermal), (rgb, None), (None, thermal)):
            with ThreadPoolExecutor(1) as executor:
                actual = executor.submit(detector, *images).result()
            expected = cpu_detector(*images)
            for name in ("saliency", "uncertainty"):
                error = compute_mean_absolute_error(getattr(actual, name), getattr(expected, name))
                assert error < MAX_MEAN_ERRORS[backend.precision], name


def test_auto_selects_a_working_gpu_backend(scene):
    detector = Detector()
    selection = detector.selection
    assert selection.fell_back == (selection.backend.name != "tensorrt")
    assert selection.fell_back == selection.reason.startswith("tensorrt: ")
    assert_matches_cpu(detector, None, scene)


def test_auto_selects_tensorrt_fp16_and_builds_once(empty_cache_directory):
    before_build = mock.Mock()
    for _ in range(2):
        selection = Detector(before_build=before_build).selection
        assert str(selection).startswith("tensorrt fp16"), selection.reason
    before_build.assert_called_once()


@pytest.mark.parametrize("precision", ["fp16", "fp32", "int8"])
def test_tensorrt_matches_cpu(calibrated_model, precision, scene):
    path = calibrated_model.file.path
    assert_matches_cpu(Detector(path, "tensorrt", precision), path, scene)


@pytest.mark.parametrize("precision", ["fp16", "fp32", "bf16"])
def test_pytorch_on_cuda_matches_cpu(precision, scene):
    pytest.importorskip("torch")
    path = get_resource_path("models/lite.safetensors")
    assert_matches_cpu(Detector(path, "torch", precision), path, scene)


@pytest.mark.parametrize("builder", ["onnx", "torch-tensorrt"])
def test_exported_engine_runs_and_populates_the_cache(
    run_cli, builder, scene, tmp_path, empty_cache_directory
):
    distribution_name = "torch-tensorrt-rtx" if is_tensorrt_rtx() else "torch-tensorrt"
    if builder != "onnx" and not any(distributions(name=distribution_name)):
        pytest.skip(f"needs the {distribution_name} extra")
    process = run_cli("export", "--builder", builder, "--out", tmp_path / "lite.engine")
    assert process.returncode == 0, process.stderr
    assert_matches_cpu(Detector(tmp_path / "lite.engine"), None, scene)
    before_build = mock.Mock()
    assert_matches_cpu(Detector(backend="tensorrt", before_build=before_build), None, scene)
    before_build.assert_not_called()
