"""Torch-TensorRT without a GPU. Its device queries are mocked, and the conversion is real."""

import logging
import subprocess
import sys
from importlib.util import find_spec
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from rasod_ros.errors import BackendError, MissingExtraError
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.tensorrt import torch_builder
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.utils.resources import get_resource_path

# Importing Torch-TensorRT modifies `sys.modules` and PyTorch's registries, so it runs in a
# subprocess.
BUILD_SCRIPT = """
import sys
from unittest import mock

import tensorrt_rtx, torch

from rasod_ros.runtime.backends.tensorrt import torch_builder
from rasod_ros.runtime.model_file import ModelFile

class EngineBuilt(BaseException):
    pass

class StubRuntime:
    # Torch-TensorRT deserializes the engine after the build, which needs a driver.
    def __init__(self, logger): pass
    def deserialize_cuda_engine(self, engine): raise EngineBuilt(engine.nbytes)

queries = {"current_device": 0, "get_device_capability": (8, 6), "mem_get_info": (2**33, 2**33)}
mocks = {name: mock.Mock(return_value=value) for name, value in queries.items()}
with mock.patch.multiple(torch.cuda, **mocks):
    tensorrt_rtx.Runtime, torch_builder.require_gpu = StubRuntime, lambda: None
    lite, released = (ModelFile(path).checkpoint.network for path in sys.argv[1:])
    # Repeated blocks would double the build time, and add no operator type.
    for stage in released.encoder.backbone.stages:
        del stage[2:]
    for level in released.decoder.levels[1:]:
        for name in ("rgb", "thermal", "fusion"):
            setattr(level, name, getattr(level, name).shortcut)
    for network in (lite, released):
        try:
            torch_builder.build_engine_with_torch(network, 64, "fp16")
        except EngineBuilt as byte_count:
            print("built", byte_count)
"""


@pytest.mark.skipif(
    not (find_spec("torch_tensorrt") and find_spec("tensorrt_rtx")) or bool(find_gpu()),
    reason="needs the torch-tensorrt-rtx extra, and no GPU",
)
def test_every_operator_converts_and_the_engine_builds(released_checkpoint_file):
    paths = [get_resource_path("models/lite.safetensors"), released_checkpoint_file.path]
    command = [sys.executable, "-c", BUILD_SCRIPT, *paths]
    process = subprocess.run(command, capture_output=True, text=True)
    lines = [line for line in process.stdout.splitlines() if line.startswith("built")]
    assert len(lines) == 2, process.stderr[-3000:]
    assert min(int(line.split()[1]) for line in lines) > 5_000_000


def test_fp16_program_reduces_in_fp32():
    network = ModelFile().checkpoint.network
    dtypes = {}
    for node in torch_builder.export_program(network, 64, "fp16").graph.nodes:
        if node.op == "call_function" and isinstance(node.meta.get("val"), torch.Tensor):
            dtypes.setdefault(node.target.__name__.split(".")[0], set()).add(node.meta["val"].dtype)
    assert dtypes["conv2d"] == {torch.float16}
    assert dtypes["mean"] == dtypes["layer_norm"] == {torch.float32}
    with pytest.raises(BackendError, match="does not support precision int8"):
        torch_builder.export_program(network, 64, "int8")


def test_unbound_variable_of_versions_2_8_to_2_11_reports_the_logged_cause(monkeypatch):
    def fail_conversion(*_, **__):
        logger = logging.getLogger("torch_tensorrt.dynamo._compiler")
        logger.error("conversion failed", exc_info=RuntimeError("no converter for aten.erf"))
        raise UnboundLocalError("interpreter_result")

    library = mock.Mock()
    library.dynamo.convert_exported_program_to_serialized_trt_engine = fail_conversion
    monkeypatch.setattr(torch_builder, "_import_torch_tensorrt", lambda: library)
    monkeypatch.setattr(torch_builder, "export_program", mock.Mock())
    with pytest.raises(BackendError, match=r"no converter for aten.erf.*--builder onnx"):
        torch_builder.build_engine_with_torch(None, 64, "fp16")


def test_install_hint_names_the_jetson_build(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"pip install.*Jetson needs NVIDIA's own build"):
        torch_builder.build_engine_with_torch(None, 64, "fp16")
