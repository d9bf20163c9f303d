"""Tests of the CUDA session.

backends/cuda/test_session.py runs them on an emulated driver, and `make gpu-check` on a GPU.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import cv2
import numpy as np
import pytest
from cuda.bindings import driver

from rasod_ros import Detector
from rasod_ros.errors import BackendError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.runtime.backends.cuda.device import CudaDevice, DeviceBuffer
from rasod_ros.runtime.backends.cuda.gpu import (
    CudaContextLostError,
    activate_selected_gpu,
    select_gpu,
)
from rasod_ros.runtime.backends.cuda.resize import compile_resize_kernel
from rasod_ros.runtime.backends.cuda.session import CudaSession, DeviceTensor
from rasod_ros.runtime.backends.factory import BackendSelection
from rasod_ros.runtime.backends.openvino import load_network
from rasod_ros.runtime.model_loader import load_model
from tests.helpers.images import compute_mean_absolute_error

INPUT_SIZE = 64
TENSOR_LAYOUTS = {
    "rgb": ((1, INPUT_SIZE, INPUT_SIZE, 3), np.uint8),
    "thermal": ((1, INPUT_SIZE, INPUT_SIZE, 1), np.uint8),
    "logits": ((1, 1, INPUT_SIZE // 2, INPUT_SIZE // 2), np.float32),
    "maps": ((1, 4, INPUT_SIZE // 4, INPUT_SIZE // 4), np.float32),
}


class CpuRunner:
    """A `NetworkRunner` with device buffers, which runs the real network on the CPU."""

    def __init__(self, network, device):
        self.network, self.device = network, device
        self.buffers = {
            name: DeviceBuffer(device, math.prod(shape) * np.dtype(dtype).itemsize)
            for name, (shape, dtype) in TENSOR_LAYOUTS.items()
        }
        self.tensors = {
            name: DeviceTensor(buffer.address, TENSOR_LAYOUTS[name][0])
            for name, buffer in self.buffers.items()
        }

    def enqueue_inference(self):
        for buffer in self.buffers.values():
            buffer.enqueue_download(buffer.address, buffer.byte_count)
        self.device.synchronize_stream()
        rgb, thermal = (
            self.buffers[name].read_array(*TENSOR_LAYOUTS[name])[0] for name in ("rgb", "thermal")
        )
        output = self.network(rgb, thermal[..., 0])
        self.buffers["logits"].enqueue_upload(output.logits)
        self.buffers["maps"].enqueue_upload(output.maps)


def create_session(network, resampling="supersampled", input_size=INPUT_SIZE):
    return CudaSession(partial(CpuRunner, network), Preprocessing(input_size, resampling))


def spy_on_driver(monkeypatch, function_name):
    spy = mock.Mock(wraps=getattr(driver, function_name))
    monkeypatch.setattr(driver, function_name, spy)
    return spy


@pytest.fixture(scope="module")
def network():
    return load_network(load_model(), INPUT_SIZE, "fp32")


@pytest.fixture(scope="module")
def session(network):
    return create_session(network)


@pytest.mark.parametrize("resampling", ["supersampled", "pillow"])
def test_gpu_resize_matches_cpu_as_image_size_changes(network, resampling):
    session, rng = create_session(network, resampling), np.random.default_rng(0)
    preprocessing = Preprocessing(INPUT_SIZE, resampling)
    for height, width in [(480, 640), (1, 1), (64, 64), (1080, 1920), (33, 501), (480, 640)]:
        rgb = rng.integers(0, 256, (height, width, 3), np.uint8)
        images = (rgb, rgb[::2, ::2, 1])
        for actual, image in zip(session(*images).resized_images, images, strict=True):
            expected = preprocessing.resize_image(np.ascontiguousarray(image))
            assert np.abs(actual.astype(int) - expected).max() <= 1


def test_steady_state_allocates_nothing_and_downloads_maps_lazily(
    session, source_frame, monkeypatch
):
    session(source_frame.rgb, source_frame.thermal)
    allocation_spy = spy_on_driver(monkeypatch, "cuMemAlloc")
    output = session(source_frame.rgb, source_frame.thermal)
    copy_spy = spy_on_driver(monkeypatch, "cuMemcpyAsync")
    assert output.maps[1] is output.maps[1]
    assert [call.args[2] for call in copy_spy.call_args_list] == [output.maps[1].nbytes]
    allocation_spy.assert_not_called()


def test_maps_survive_later_inferences_and_are_readable_from_any_thread(session, network, scene):
    frames = [scene[index] for index in range(0, 200, 20)]
    with ThreadPoolExecutor(3) as executor:
        outputs = list(executor.map(lambda frame: session(frame.rgb, frame.thermal), frames))
    with ThreadPoolExecutor(1) as executor:
        host_maps = list(executor.map(lambda output: output.maps.download_maps(), outputs))
    for output, actual_maps in zip(outputs, host_maps, strict=True):
        expected = network(*output.resized_images)
        np.testing.assert_array_equal(output.logits, expected.logits)
        np.testing.assert_array_equal(actual_maps, expected.maps)


def test_failed_inference_leaves_no_copy_in_flight(session, source_frame, monkeypatch):
    session(source_frame.rgb, source_frame.thermal)
    monkeypatch.setattr(CpuRunner, "enqueue_inference", mock.Mock(side_effect=BackendError("x")))
    synchronize_spy = spy_on_driver(monkeypatch, "cuStreamSynchronize")
    with pytest.raises(BackendError):
        session(source_frame.rgb, source_frame.thermal)
    synchronize_spy.assert_called()


def test_sticky_error_is_reported_as_a_lost_context(network, source_frame, monkeypatch):
    session = create_session(network)
    monkeypatch.setattr(CpuRunner, "enqueue_inference", mock.Mock(side_effect=RuntimeError))
    sticky_result = (driver.CUresult.CUDA_ERROR_LAUNCH_FAILED,)
    monkeypatch.setattr(driver, "cuStreamSynchronize", lambda stream: sticky_result)
    with pytest.raises(CudaContextLostError, match=r"LAUNCH_FAILED.*restart the process"):
        session(source_frame.rgb, source_frame.thermal)


def test_captured_graph_executes_only_on_launch():
    device = CudaDevice()
    source, destination = DeviceBuffer(device, 4), DeviceBuffer(device, 4)
    destination.enqueue_upload(np.int32([0]))
    launch_graph = device.capture_graph(
        lambda: device.enqueue_copy(destination.address, source.address, 4)
    )
    steps = ((5, device.synchronize_stream, 0), (6, launch_graph, 6), (7, launch_graph, 7))
    for value, run_step, expected in steps:
        source.enqueue_upload(np.int32([value]))
        run_step()
        destination.enqueue_download(destination.address, 4)
        device.synchronize_stream()
        assert destination.read_array((1,), np.int32) == expected


def test_failed_capture_leaves_the_stream_usable():
    device = CudaDevice()
    buffer = DeviceBuffer(device, 4)
    with pytest.raises(BackendError, match="STREAM_CAPTURE"):
        device.capture_graph(device.synchronize_stream)
    buffer.enqueue_upload(np.int32([5]))
    device.synchronize_stream()


def test_gpu_id_selects_the_device_and_an_absent_one_is_rejected(monkeypatch):
    driver.cuInit(0)
    last_id = max(index for index in range(64) if not int(driver.cuDeviceGet(index)[0]))
    spy = spy_on_driver(monkeypatch, "cuDeviceGet")
    with select_gpu(last_id):
        activate_selected_gpu()
        CudaDevice()
    CudaDevice()
    assert spy.call_args_list == [mock.call(last_id), mock.call(0)]
    with pytest.raises(BackendError, match=f"gpu_id is 63, but the last visible GPU is {last_id}"):
        Detector(gpu_id=63)


def test_input_size_mismatch_is_rejected(network):
    with pytest.raises(BackendError, match=r"input_size is 96.*only at input_size 64"):
        create_session(network, input_size=96)


def test_incorrect_resize_is_rejected(network, monkeypatch):
    compute_taps = Preprocessing.compute_filter_taps
    monkeypatch.setattr(
        Preprocessing, "compute_filter_taps", lambda self, length: compute_taps(self, length // 2)
    )
    with pytest.raises(BackendError, match="resize differs from the CPU's"):
        create_session(network)


def test_kernel_compiles_for_jetson_orin_and_hopper():
    for compute_capability in ((8, 7), (9, 0)):
        assert compile_resize_kernel(compute_capability).startswith(b"\x7fELF")
    with pytest.raises(BackendError, match="cannot compile for sm_10"):
        compile_resize_kernel((1, 0))


@pytest.mark.parametrize("has_alignment", [False, True])
def test_detector_output_is_unchanged_by_gpu_resizing(
    session, source_frame, tmp_path, has_alignment
):
    Alignment(((3.0, 0, 60), (0, 3.0, 40), (0, 0, 1))).save(tmp_path / "alignment.yaml")
    alignment = tmp_path / "alignment.yaml" if has_alignment else None
    cpu_detector, gpu_detector = (
        Detector(None, "openvino", "fp32", INPUT_SIZE, alignment=alignment) for _ in range(2)
    )
    backend = mock.Mock(side_effect=session, supports_resizing=True)
    gpu_detector.selection = BackendSelection(backend, "")
    rgb, thermal = source_frame.rgb, cv2.resize(source_frame.thermal, (160, 120))
    for images in ((rgb, thermal), (rgb, None), (None, thermal)):
        actual = gpu_detector(*images, size=(640, 480))
        expected = cpu_detector(*images, size=(640, 480))
        for name in ("saliency", "uncertainty", "modality_weight"):
            error = compute_mean_absolute_error(getattr(actual, name), getattr(expected, name))
            assert error < 0.03
        assert actual.mean_gates == pytest.approx(expected.mean_gates, abs=0.05)
        assert (actual.inputs.rgb is None) == (images[0] is None)
        assert (actual.inputs.thermal is None) == (images[1] is None)
    image_heights = [len(image) for image in backend.call_args_list[0].args]
    assert image_heights == [480, INPUT_SIZE if has_alignment else 120]
