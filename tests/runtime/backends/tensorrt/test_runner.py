"""The runner's calls, against mocks that have only the attributes of the real TensorRT classes."""

from unittest import mock

import pytest

pytest.importorskip("cuda.bindings")
trt = pytest.importorskip("tensorrt_rtx")

from rasod_ros.errors import BackendError
from rasod_ros.runtime.backends.cuda.device import CudaDevice
from rasod_ros.runtime.backends.tensorrt import runner
from rasod_ros.runtime.backends.tensorrt.runner import EngineRunner

STREAM_HANDLE = 7


@pytest.fixture
def engine(monkeypatch):
    engine = mock.Mock(spec_set=trt.ICudaEngine, num_io_tensors=2)
    engine.get_tensor_name.side_effect = ["rgb", "output0"].__getitem__
    engine.get_tensor_dtype.side_effect = {"rgb": trt.uint8, "output0": trt.float32}.get
    engine.get_tensor_shape.return_value = trt.Dims([1, 2, 3])
    engine.create_runtime_config.return_value = mock.Mock(spec_set=trt.IRuntimeConfig)
    engine.create_execution_context.return_value = mock.Mock(spec_set=trt.IExecutionContext)
    runtime = mock.Mock(spec_set=trt.Runtime)
    runtime.deserialize_cuda_engine.return_value = engine
    monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)
    monkeypatch.setattr(runner, "import_tensorrt", lambda: trt)
    # Each buffer's address is its size, so that the bindings reveal both.
    monkeypatch.setattr(runner, "DeviceBuffer", lambda _, byte_count: mock.Mock(address=byte_count))
    return engine


@pytest.fixture
def device():
    return mock.Mock(spec=CudaDevice, stream=STREAM_HANDLE)


def test_rtx_binds_every_tensor_and_uses_its_own_graph_capture(engine, device, monkeypatch):
    monkeypatch.setattr(runner, "is_tensorrt_rtx", lambda: True)
    engine_runner = EngineRunner(b"", device)
    assert engine_runner.tensors == {"rgb": (6, (1, 2, 3)), "logits": (24, (1, 2, 3))}
    bindings = engine.create_execution_context.return_value.set_tensor_address.call_args_list
    assert bindings == [mock.call("rgb", 6), mock.call("output0", 24)]
    (config,) = engine.create_execution_context.call_args.args
    assert config.cuda_graph_strategy == trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
    device.capture_graph.assert_not_called()


@pytest.mark.parametrize("is_capturable", [True, False])
def test_standard_tensorrt_launches_a_graph_unless_capture_fails(
    engine, device, monkeypatch, is_capturable
):
    monkeypatch.setattr(runner, "is_tensorrt_rtx", lambda: False)
    launch_graph = mock.Mock()
    device.capture_graph.side_effect = [launch_graph if is_capturable else BackendError("capture")]
    engine_runner = EngineRunner(b"", device)
    execute_async = engine.create_execution_context.return_value.execute_async_v3
    execute_async.reset_mock()
    engine_runner.enqueue_inference()
    assert launch_graph.called == is_capturable
    assert execute_async.call_args_list == ([] if is_capturable else [mock.call(STREAM_HANDLE)])
