"""GPU discovery through the NVIDIA driver, using only the standard library."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

from rasod_ros.errors import BackendError

# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)
_DRIVER_LIBRARY = "libcuda.so.1"
_selected_gpu_id = ContextVar("selected_gpu_id", default=0)


class CudaContextLostError(BackendError):
    """The CUDA context is unusable until the process restarts, for example after a GPU reset."""


@dataclass(frozen=True)
class GpuInfo:
    """A GPU's product name and its (major, minor) compute capability."""

    name: str
    compute_capability: tuple[int, ...]


@contextmanager
def select_gpu(gpu_id: int) -> Iterator[None]:
    """Make CUDA device `gpu_id` the one that this thread finds, builds for and loads models on.

    Raises `BackendError` if the machine has a GPU, but none with that index.
    """
    if gpu_id and _query_gpu(0) and not _query_gpu(gpu_id):
        last_id = max(index for index in range(gpu_id) if _query_gpu(index))
        raise BackendError(
            f"gpu_id is {gpu_id}, but the last visible GPU is {last_id}; "
            "lower gpu_id or check CUDA_VISIBLE_DEVICES"
        )
    token = _selected_gpu_id.set(gpu_id)
    try:
        yield
    finally:
        _selected_gpu_id.reset(token)


def get_gpu_id() -> int:
    """Return the device index of the enclosing `select_gpu`, or else 0."""
    return _selected_gpu_id.get()


def find_gpu() -> GpuInfo | None:
    """Return the selected GPU, or None if there is none."""
    return _query_gpu(get_gpu_id())


def require_gpu() -> GpuInfo:
    """Return the selected GPU. Raises `BackendError` if there is no GPU or no driver."""
    gpu = find_gpu()
    if gpu is None:
        raise BackendError("this backend needs an NVIDIA GPU and its driver; set backend to auto")
    return gpu


def activate_selected_gpu() -> None:
    """Make the selected GPU's primary context current, which is how TensorRT chooses its device.

    Does nothing without a GPU. Raises `BackendError` if the context cannot be created.
    """
    if find_gpu() is None:
        return
    driver, device, context = ctypes.CDLL(_DRIVER_LIBRARY), ctypes.c_int(), ctypes.c_void_p()
    if status := (
        driver.cuDeviceGet(ctypes.byref(device), get_gpu_id())
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        or driver.cuCtxSetCurrent(context)
    ):
        raise BackendError(f"CUDA cannot open GPU {get_gpu_id()} (error {status}); see nvidia-smi")


@cache
def _query_gpu(gpu_id: int) -> GpuInfo | None:
    try:
        driver = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), gpu_id):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    values = [ctypes.c_int() for _ in _COMPUTE_CAPABILITY_ATTRIBUTES]
    for value, attribute in zip(values, _COMPUTE_CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    return GpuInfo(name.value.decode(), tuple(value.value for value in values))
