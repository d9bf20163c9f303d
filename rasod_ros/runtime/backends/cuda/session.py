"""One inference on the GPU: upload and resize both images, run the network, download the logits."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from rasod_ros.errors import BackendError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image
from rasod_ros.network.metadata import INPUT_NAMES
from rasod_ros.runtime.backends.cuda.device import CudaDevice, DeviceBuffer
from rasod_ros.runtime.backends.cuda.gpu import require_gpu
from rasod_ros.runtime.backends.cuda.resize import KERNEL_NAME, GpuResizer, compile_resize_kernel
from rasod_ros.runtime.raw_output import RawOutput
from rasod_ros.runtime.reference import make_test_pattern

# The auxiliary maps of this many inferences stay on the GPU. Older ones that are still referenced
# are downloaded.
_MAP_SLOT_COUNT = 4
_FLOAT32_BYTES = 4
_MAX_RESIZE_ERROR_LEVELS = 2


class DeviceTensor(NamedTuple):
    """The device address and shape of a contiguous tensor."""

    address: int
    shape: tuple[int, ...]


class NetworkRunner(Protocol):
    """A network on the GPU whose inputs and outputs have fixed addresses."""

    @property
    def tensors(self) -> Mapping[str, DeviceTensor]:
        """The uint8 inputs `rgb` and `thermal`, and the float32 outputs `logits` and `maps`."""
        ...

    def enqueue_inference(self) -> None:
        """Enqueue one forward pass on the device's stream."""
        ...


class LazyDeviceMaps:
    """The `AuxiliaryMaps` of one inference. Indexing calls `download_map` and caches its result."""

    def __init__(
        self,
        shape: tuple[int, ...],
        download_map: Callable[[int], Image],
        lock: "threading.RLock",
    ) -> None:
        self.shape, self._download_map, self._lock = shape, download_map, lock
        self._host_maps: dict[int, Image] = {}

    def __getitem__(self, index: int) -> Image:
        index = range(self.shape[0])[index]
        with self._lock:
            if index not in self._host_maps:
                self._host_maps[index] = self._download_map(index)
            return self._host_maps[index]

    def download_maps(self) -> list[Image]:
        """Return every map. Afterwards, the device memory is not read again."""
        return [self[index] for index in range(self.shape[0])]


class _MapSlot:
    """Device memory that retains the `source` tensor of one inference."""

    def __init__(self, device: CudaDevice, source: DeviceTensor, lock: "threading.RLock") -> None:
        self._device, self._source, self._lock = device, source, lock
        self._buffer = DeviceBuffer(device, math.prod(source.shape) * _FLOAT32_BYTES)
        self._owner_reference: Callable[[], LazyDeviceMaps | None] = lambda: None

    def store_maps(self) -> LazyDeviceMaps:
        """Evict the previous maps to the host, and enqueue a copy of the current ones."""
        if (previous_maps := self._owner_reference()) is not None:
            previous_maps.download_maps()
        buffer = self._buffer
        self._device.enqueue_copy(buffer.address, self._source.address, buffer.byte_count)
        maps = LazyDeviceMaps(self._source.shape[1:], self._download_map, self._lock)
        self._owner_reference = weakref.ref(maps)
        return maps

    def _download_map(self, index: int) -> Image:
        map_shape = self._source.shape[2:]
        byte_count = math.prod(map_shape) * _FLOAT32_BYTES
        self._device.activate_context()
        self._buffer.enqueue_download(self._buffer.address + index * byte_count, byte_count)
        self._device.synchronize_stream()
        return self._buffer.read_array(map_shape, np.float32)


class _Download(NamedTuple):
    """A tensor that every inference copies to the host."""

    buffer: DeviceBuffer
    source_address: int
    shape: tuple[int, ...]
    dtype: type


class CudaSession:
    """A thread-safe `InferenceFunction` for images of any size, over a `NetworkRunner`.

    It allocates no device memory while the image sizes are constant. Raises `BackendError` if the
    runner's input size differs from that of `preprocessing`, or if a CUDA call fails.
    """

    def __init__(
        self, create_runner: Callable[[CudaDevice], NetworkRunner], preprocessing: Preprocessing
    ) -> None:
        self._device = device = CudaDevice()
        cubin = compile_resize_kernel(require_gpu().compute_capability)
        launch_kernel = device.load_kernel(cubin, KERNEL_NAME)
        self._runner = create_runner(device)
        tensors, input_size = self._runner.tensors, preprocessing.size
        if tensors["rgb"].shape[1] != input_size:
            raise BackendError(
                f"input_size is {input_size}, but this engine runs only at "
                f"input_size {tensors['rgb'].shape[1]}"
            )
        self._resizers = [
            GpuResizer(device, launch_kernel, preprocessing, tensors[name].address)
            for name in INPUT_NAMES
        ]
        self._downloads = [
            self._allocate_download("logits", tensors["logits"].shape[2:], np.float32),
            self._allocate_download("rgb", (input_size, input_size, 3), np.uint8),
            self._allocate_download("thermal", (input_size, input_size), np.uint8),
        ]
        self._lock = threading.RLock()
        self._map_slots = deque(
            _MapSlot(device, tensors["maps"], self._lock) for _ in range(_MAP_SLOT_COUNT)
        )
        self._verify_resizing(preprocessing)

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        with self._lock:
            self._device.activate_context()
            # The stream is drained even on an exception, because the next call overwrites the
            # staging buffers. After a GPU reset this also reports the sticky error, in place of
            # the runner's own.
            try:
                maps = self._enqueue_inference(rgb, thermal)
            finally:
                self._device.synchronize_stream()
            logits, resized_rgb, resized_thermal = (
                download.buffer.read_array(download.shape, download.dtype)
                for download in self._downloads
            )
        return RawOutput(logits, maps, (resized_rgb, resized_thermal))

    def _enqueue_inference(self, rgb: Image, thermal: Image) -> LazyDeviceMaps:
        for resizer, image in zip(self._resizers, (rgb, thermal), strict=True):
            resizer.enqueue_resize(image)
        self._runner.enqueue_inference()
        self._map_slots.rotate()
        maps = self._map_slots[0].store_maps()
        for download in self._downloads:
            download.buffer.enqueue_download(download.source_address, download.buffer.byte_count)
        return maps

    def _allocate_download(self, name: str, shape: tuple[int, ...], dtype: type) -> _Download:
        buffer = DeviceBuffer(self._device, math.prod(shape) * np.dtype(dtype).itemsize)
        return _Download(buffer, self._runner.tensors[name].address, shape, dtype)

    def _verify_resizing(self, preprocessing: Preprocessing) -> None:
        images = [image[:240] for image in make_test_pattern(320)]
        for actual, image in zip(self(*images).resized_images or (), images, strict=True):
            error = np.abs(actual.astype(int) - preprocessing.resize_image(image)).max()
            if error > _MAX_RESIZE_ERROR_LEVELS:
                raise BackendError(
                    f"the GPU's resize differs from the CPU's by {error} gray levels; "
                    "set backend to openvino"
                )
