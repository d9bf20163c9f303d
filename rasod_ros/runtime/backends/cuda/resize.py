"""`Preprocessing.resize_image` on the GPU: a kernel that applies tables of filter taps."""

from typing import NamedTuple

import numpy as np
from cuda.bindings import nvrtc

from rasod_ros.errors import BackendError, MissingExtraError, format_install_command
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image
from rasod_ros.runtime.backends.cuda.device import (
    CudaDevice,
    DeviceBuffer,
    KernelLauncher,
    check_cuda_result,
)

KERNEL_NAME = "resize_image"
# One thread computes one channel of one output pixel.
KERNEL_SOURCE = """
struct Tap { int index; float weight; };

extern "C" __global__ void resize_image(
    const unsigned char* source, long long source_width, long long channel_count,
    const Tap* row_taps, long long row_tap_count,
    const Tap* column_taps, long long column_tap_count,
    unsigned char* output, long long output_size)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= output_size * output_size * channel_count) return;
    int pixel = index / int(channel_count), channel = index % int(channel_count);
    row_taps += pixel / int(output_size) * row_tap_count;
    column_taps += pixel % int(output_size) * column_tap_count;
    float sum = 0.5f;
    for (int y = 0; y < row_tap_count; y++) {
        const unsigned char* row =
            source + row_taps[y].index * source_width * channel_count + channel;
        for (int x = 0; x < column_tap_count; x++)
            sum += row_taps[y].weight * column_taps[x].weight
                * row[column_taps[x].index * channel_count];
    }
    output[index] = sum < 255 ? (unsigned char) sum : 255;
}
"""
_TAP_DTYPE = np.dtype([("index", np.int32), ("weight", np.float32)])


def compile_resize_kernel(compute_capability: tuple[int, ...]) -> bytes:
    """Compile the kernel to a cubin, because a driver older than NVRTC rejects its PTX.

    Raises `MissingExtraError` without NVRTC, and `BackendError` if it does not support
    `compute_capability` (major, minor).
    """
    try:
        result = nvrtc.nvrtcCreateProgram(KERNEL_SOURCE.encode(), b"resize.cu", 0, [], [])
    except RuntimeError:
        raise MissingExtraError(
            "resizing on the GPU needs libnvrtc; in the checkout, run: "
            + format_install_command("cuda")
        ) from None
    program, architecture = check_cuda_result(result), "sm_{}{}".format(*compute_capability)
    try:
        options = [f"--gpu-architecture={architecture}".encode()]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if int(status):
            raise BackendError(
                f"NVRTC cannot compile for {architecture} ({status.name}); "
                "install a CUDA version that supports this GPU"
            )
        cubin = bytearray(check_cuda_result(nvrtc.nvrtcGetCUBINSize(program)))
        check_cuda_result(nvrtc.nvrtcGetCUBIN(program, cubin))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return bytes(cubin)


class _TapTable(NamedTuple):
    buffer: DeviceBuffer
    taps_per_pixel: int


class GpuResizer:
    """Uploads one camera's images, and resizes them into the tensor at `output_address`.

    It allocates memory only when the image size changes.
    """

    def __init__(
        self,
        device: CudaDevice,
        launch_kernel: KernelLauncher,
        preprocessing: Preprocessing,
        output_address: int,
    ) -> None:
        self._device, self._launch_kernel = device, launch_kernel
        self._preprocessing, self._output_address = preprocessing, output_address
        self._source_buffer = DeviceBuffer(device, 1)
        self._source_shape: tuple[int, ...] = ()
        self._tap_tables: list[_TapTable] = []

    def enqueue_resize(self, image: Image) -> None:
        """Enqueue the upload and resize of the uint8 `image`. The previous one must be complete."""
        if image.nbytes > self._source_buffer.byte_count:
            self._source_buffer = DeviceBuffer(self._device, image.nbytes)
        self._source_buffer.enqueue_upload(image)
        source_address, output_size = self._source_buffer.address, self._preprocessing.size
        if image.shape[:2] == (output_size, output_size):
            self._device.enqueue_copy(self._output_address, source_address, image.nbytes)
            return
        if image.shape != self._source_shape:
            self._tap_tables = [self._upload_tap_table(length) for length in image.shape[:2]]
            self._source_shape = image.shape
        channel_count = image[0, 0].size
        arguments = [source_address, image.shape[1], channel_count]
        for table in self._tap_tables:
            arguments += [table.buffer.address, table.taps_per_pixel]
        arguments += [self._output_address, output_size]
        self._launch_kernel(output_size * output_size * channel_count, arguments)

    def _upload_tap_table(self, source_length: int) -> _TapTable:
        indices, weights = self._preprocessing.compute_filter_taps(source_length)
        taps = np.empty(indices.shape, _TAP_DTYPE)
        taps["index"], taps["weight"] = indices, weights
        buffer = DeviceBuffer(self._device, taps.nbytes)
        buffer.enqueue_upload(taps)
        return _TapTable(buffer, len(taps[0]))
