"""A wrapper of the CUDA driver API: one stream on the selected GPU, and buffers that use it.

Every method that calls the driver raises as `check_cuda_result` does.
"""

import ctypes
import gc
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from rasod_ros.errors import BackendError
from rasod_ros.imaging.types import Array
from rasod_ros.runtime.backends.cuda.gpu import CudaContextLostError, get_gpu_id

KernelLauncher = Callable[[int, Sequence[int]], None]
"""Enqueues a kernel, given the thread count and the arguments, which are all 64-bit."""

_THREADS_PER_BLOCK = 256
# After one of these errors, every later call in the process fails.
_STICKY_ERROR_NAMES = frozenset(
    f"CUDA_ERROR_{name}"
    for name in (
        "ASSERT",
        "CONTAINED",
        "CONTEXT_IS_DESTROYED",
        "ECC_UNCORRECTABLE",
        "HARDWARE_STACK_ERROR",
        "ILLEGAL_ADDRESS",
        "ILLEGAL_INSTRUCTION",
        "INVALID_ADDRESS_SPACE",
        "INVALID_PC",
        "LAUNCH_FAILED",
        "LAUNCH_TIMEOUT",
        "MISALIGNED_ADDRESS",
        "NVLINK_UNCORRECTABLE",
        "UNKNOWN",
    )
)


class CudaDevice:
    """A non-blocking stream in the primary context, which TensorRT and PyTorch also use.

    Each thread calls `activate_context` first. Work is complete only after `synchronize_stream`.
    """

    def __init__(self) -> None:
        check_cuda_result(driver.cuInit(0))
        device = check_cuda_result(driver.cuDeviceGet(get_gpu_id()))
        # Never released: the last release would destroy the context under pending finalizers.
        self._context = check_cuda_result(driver.cuDevicePrimaryCtxRetain(device))
        self.activate_context()
        flags = int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.stream = int(check_cuda_result(driver.cuStreamCreate(flags)))
        weakref.finalize(self, _destroy_stream, self._context, self.stream).atexit = False

    def activate_context(self) -> None:
        """Make the context current in the calling thread."""
        check_cuda_result(driver.cuCtxSetCurrent(self._context))

    def synchronize_stream(self) -> None:
        """Block until all enqueued work is complete."""
        check_cuda_result(driver.cuStreamSynchronize(self.stream))

    def enqueue_copy(self, destination_address: int, source_address: int, byte_count: int) -> None:
        """Enqueue a copy of `byte_count` bytes. Each address is in device or pinned host memory."""
        check_cuda_result(
            driver.cuMemcpyAsync(destination_address, source_address, byte_count, self.stream)
        )

    def capture_graph(self, enqueue_work: Callable[[], None]) -> Callable[[], None]:
        """Capture the work of `enqueue_work` as a CUDA graph, and return its launch function.

        The work is not executed. The stream leaves capture mode even if `enqueue_work` raises.
        """
        # In the global mode, an allocation in any other thread would invalidate the capture.
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        with suspend_garbage_collection():
            check_cuda_result(driver.cuStreamBeginCapture(self.stream, mode))
            try:
                enqueue_work()
            finally:
                capture_result = driver.cuStreamEndCapture(self.stream)
        graph = check_cuda_result(capture_result)
        try:
            executable_graph = check_cuda_result(driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)

        def launch_graph() -> None:
            check_cuda_result(driver.cuGraphLaunch(executable_graph, self.stream))

        self.register_finalizer(launch_graph, driver.cuGraphExecDestroy, executable_graph)
        return launch_graph

    def load_kernel(self, cubin: bytes, kernel_name: str) -> KernelLauncher:
        """Load the module `cubin`, and return the launch function of its kernel `kernel_name`."""
        cubin_buffer = ctypes.create_string_buffer(cubin)
        module = check_cuda_result(driver.cuModuleLoadData(ctypes.addressof(cubin_buffer)))
        function = check_cuda_result(driver.cuModuleGetFunction(module, kernel_name.encode()))

        def launch_kernel(thread_count: int, arguments: Sequence[int]) -> None:
            values = np.array(arguments, np.uint64)
            pointers = np.arange(len(values), dtype=np.uint64) * 8 + values.ctypes.data
            grid = (math.ceil(thread_count / _THREADS_PER_BLOCK), 1, 1)
            block = (_THREADS_PER_BLOCK, 1, 1)
            check_cuda_result(
                driver.cuLaunchKernel(
                    function, *grid, *block, 0, self.stream, pointers.ctypes.data, 0
                )
            )

        self.register_finalizer(launch_kernel, driver.cuModuleUnload, module)
        return launch_kernel

    def register_finalizer(
        self, owner: object, release_handle: Callable[[Any], object], handle: Any
    ) -> None:
        """Call `release_handle(handle)` once `owner` is collected and the stream is idle.

        The finalizer references this device, so the stream outlives `handle`. It does not run at
        interpreter exit, when a daemon thread may still use `handle`.
        """
        weakref.finalize(owner, self._release_when_idle, release_handle, handle).atexit = False

    def _release_when_idle(self, release_handle: Callable[[Any], object], handle: Any) -> None:
        # A finalizer runs in any thread and cannot raise, so the statuses are ignored.
        driver.cuCtxSetCurrent(self._context)
        driver.cuStreamSynchronize(self.stream)
        release_handle(handle)


class DeviceBuffer:
    """`byte_count` bytes of device memory, and a pinned staging buffer of the same size.

    Between two transfers that use the staging buffer from the host, synchronize the stream.
    """

    def __init__(self, device: CudaDevice, byte_count: int) -> None:
        self._device, self.byte_count = device, byte_count
        self.address = int(check_cuda_result(driver.cuMemAlloc(byte_count)))
        device.register_finalizer(self, driver.cuMemFree, self.address)
        self._staging_address = int(check_cuda_result(driver.cuMemAllocHost(byte_count)))
        device.register_finalizer(self, driver.cuMemFreeHost, self._staging_address)
        staging_memory: Any = (ctypes.c_char * byte_count).from_address(self._staging_address)
        self._staging_array = np.frombuffer(staging_memory, np.uint8)

    def enqueue_upload(self, array: Array) -> None:
        """Copy `array` to the staging buffer now, and enqueue its transfer to `address`."""
        self._staging_array[: array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
        self._device.enqueue_copy(self.address, self._staging_address, array.nbytes)

    def enqueue_download(self, source_address: int, byte_count: int) -> None:
        """Enqueue a transfer of `byte_count` bytes from `source_address` to the staging buffer."""
        self._device.enqueue_copy(self._staging_address, source_address, byte_count)

    def read_array(self, shape: tuple[int, ...], dtype: type) -> Array:
        """Return a copy of the last completed download, as an array of `shape` and `dtype`."""
        return np.frombuffer(self._staging_array, dtype, math.prod(shape)).reshape(shape).copy()


def check_cuda_result(result: tuple[Any, ...]) -> Any:
    """Return the value in `result`, the (status, value) tuple of a cuda-bindings call.

    Raises `CudaContextLostError` for a sticky error, and `BackendError` for any other.
    """
    status, *values = result
    if not int(status):
        return values[0] if values else None
    if status.name in _STICKY_ERROR_NAMES:
        raise CudaContextLostError(
            f"CUDA failed with {status.name}: the GPU faulted or was reset; restart the process"
        )
    raise BackendError(f"CUDA failed with {status.name}")


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector: a finalizer that frees GPU memory invalidates a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _destroy_stream(context: Any, stream: int) -> None:
    driver.cuCtxSetCurrent(context)
    driver.cuStreamDestroy(stream)
