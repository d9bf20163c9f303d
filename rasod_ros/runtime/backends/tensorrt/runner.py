"""Running a serialized TensorRT engine from either builder."""

import logging
import math
from collections.abc import Callable
from typing import Any

from rasod_ros.errors import BackendError
from rasod_ros.runtime.backends.cuda.device import (
    CudaDevice,
    DeviceBuffer,
    suspend_garbage_collection,
)
from rasod_ros.runtime.backends.cuda.gpu import CudaContextLostError, find_gpu
from rasod_ros.runtime.backends.cuda.session import DeviceTensor
from rasod_ros.runtime.backends.tensorrt.builder import describe_engine_failure
from rasod_ros.runtime.backends.tensorrt.library import (
    get_tensorrt_logger,
    get_tensorrt_version,
    import_tensorrt,
    is_tensorrt_rtx,
)

logger = logging.getLogger(__name__)

# TensorRT defers initialization that must precede a capture to the first inference, and
# TensorRT-RTX performs its own capture during these iterations.
_WARMUP_ITERATIONS = 3
# Torch-TensorRT numbers its outputs.
_TENSOR_NAME_ALIASES = {"output0": "logits", "output1": "maps"}


class EngineRunner:
    """A `NetworkRunner` for `serialized_engine`. Raises `BackendError` if it cannot start."""

    def __init__(self, serialized_engine: bytes, device: CudaDevice) -> None:
        self._device = device
        # The runtime, the engine, any runtime config, and last the execution context. Each must
        # outlive its successors, so this list holds the only references.
        self._tensorrt_objects: list[Any] = []
        device.register_finalizer(self, _release_in_reverse_order, self._tensorrt_objects)
        self._buffers: list[DeviceBuffer] = []
        self.tensors: dict[str, DeviceTensor] = {}
        engine = self._deserialize_engine(serialized_engine)
        self._create_execution_context(engine)
        self._bind_tensors(engine)
        with suspend_garbage_collection():
            for _ in range(_WARMUP_ITERATIONS):
                self._execute_context()
                device.synchronize_stream()
        self._launch_graph = None if is_tensorrt_rtx() else self._try_capture_graph()

    def enqueue_inference(self) -> None:
        """Enqueue the engine on the device's stream. Raises `BackendError` on failure."""
        (self._launch_graph or self._execute_context)()

    @property
    def _execution_context(self) -> Any:
        return self._tensorrt_objects[-1]

    def _deserialize_engine(self, serialized_engine: bytes) -> Any:
        runtime = import_tensorrt().Runtime(get_tensorrt_logger())
        engine = runtime.deserialize_cuda_engine(serialized_engine)
        if engine is None:
            raise _make_engine_error("load", "build it again with this GPU and this version")
        self._tensorrt_objects += [runtime, engine]
        return engine

    def _create_execution_context(self, engine: Any) -> None:
        arguments = []
        if is_tensorrt_rtx():
            # TensorRT-RTX compiles kernels at run time, so only it can time a capture correctly.
            config = engine.create_runtime_config()
            config.cuda_graph_strategy = import_tensorrt().CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            arguments.append(config)
        context = engine.create_execution_context(*arguments)
        if context is None:
            raise _make_engine_error("start", "free some GPU memory")
        self._tensorrt_objects += [*arguments, context]

    def _bind_tensors(self, engine: Any) -> None:
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape = tuple(engine.get_tensor_shape(name))
            byte_count = math.prod(shape) * engine.get_tensor_dtype(name).itemsize
            buffer = DeviceBuffer(self._device, byte_count)
            self._buffers.append(buffer)
            if not self._execution_context.set_tensor_address(name, buffer.address):
                raise BackendError(f"TensorRT cannot bind tensor {name!r}; export the engine again")
            self.tensors[_TENSOR_NAME_ALIASES.get(name, name)] = DeviceTensor(buffer.address, shape)

    def _try_capture_graph(self) -> Callable[[], None] | None:
        """Return the launch function of a CUDA graph, or None if the engine is not capturable."""
        try:
            return self._device.capture_graph(self._execute_context)
        except CudaContextLostError:
            raise
        # A failed capture leaves the execution context usable.
        except BackendError as error:
            logger.warning("running the engine without a CUDA graph: %s", error)
            return None

    def _execute_context(self) -> None:
        if not self._execution_context.execute_async_v3(self._device.stream):
            raise _make_engine_error("run", "see its error on stderr")


def _make_engine_error(operation: str, fix_hint: str) -> BackendError:
    explanation = describe_engine_failure(find_gpu(), fix_hint)
    return BackendError(f"{get_tensorrt_version()} cannot {operation} the engine: {explanation}")


def _release_in_reverse_order(objects: list[Any]) -> None:
    while objects:
        objects.pop()
