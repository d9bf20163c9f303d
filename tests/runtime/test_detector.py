import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest

from rasod_ros import Detector
from rasod_ros.errors import BackendError, FrameError, SettingsError
from rasod_ros.parameters import Parameters
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.images import compute_iou, compute_mean_absolute_error

MAP_NAMES = ("saliency", "uncertainty", "rgb_uncertainty", "thermal_uncertainty", "modality_weight")
MIN_IOU = 0.9
MIN_RELIABILITY = Parameters().reliability_warn + Parameters().reliability_hysteresis


def test_saliency_matches_the_ground_truth_mask(detector, source_frame):
    result = detector(source_frame.rgb, source_frame.thermal)
    assert compute_iou(result.saliency, source_frame.mask) > MIN_IOU
    assert MIN_RELIABILITY < result.reliability.rgb <= 1
    assert MIN_RELIABILITY < result.reliability.thermal <= 1


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_maps_are_probabilities_in_the_rgb_frame(detector, source_frame, map_name):
    result = detector(source_frame.rgb[:451, :603], cv2.resize(source_frame.thermal, (160, 120)))
    values = getattr(result, map_name)
    assert (values.shape, values.dtype) == ((451, 603), np.float32)
    assert 0 <= values.min() <= values.max() <= 1


def test_uniform_image_has_no_saliency(detector):
    gray = np.full((240, 320, 3), 120, np.uint8)
    assert detector(gray, gray[..., 0]).saliency.max() < 1e-3


def test_rgb_only_input_is_segmented(detector, source_frame):
    result = detector(source_frame.rgb, None)
    assert result.reliability.thermal == 0
    assert result.reliability.rgb > MIN_RELIABILITY
    assert compute_iou(result.saliency, source_frame.mask) > MIN_IOU


def test_thermal_only_input_is_segmented(detector, source_frame):
    result = detector(None, source_frame.thermal)
    assert result.reliability.rgb == 0
    assert result.reliability.thermal > MIN_RELIABILITY
    assert compute_iou(result.saliency, source_frame.mask) > MIN_IOU
    assert detector(None, source_frame.thermal, size=(100, 60)).saliency.shape == (60, 100)


def insert_nan_pixels(image):
    image[::97, ::89] = np.nan
    return image


@pytest.mark.parametrize(
    "convert_thermal",
    [
        pytest.param(lambda gray: gray.astype(np.uint16) * 2 + 7000, id="counts"),
        pytest.param(lambda gray: gray / 12 + 288.0, id="kelvin"),
        pytest.param(lambda gray: insert_nan_pixels(np.float32(gray) / 12 + 15), id="celsius"),
        pytest.param(
            lambda gray: cv2.applyColorMap(gray, cv2.COLORMAP_INFERNO)[..., ::-1], id="iron"
        ),
    ],
)
def test_saliency_is_independent_of_thermal_encoding(detector, source_frame, convert_thermal):
    expected = detector(source_frame.rgb, source_frame.thermal).saliency
    actual = detector(source_frame.rgb, convert_thermal(source_frame.thermal)).saliency
    assert compute_mean_absolute_error(actual, expected) < 0.01


def test_result_is_not_overwritten_by_later_calls(detector, scene, source_frame):
    first_result = detector(source_frame.rgb, source_frame.thermal)
    expected_maps = [getattr(first_result, name) for name in MAP_NAMES]
    unread_result = detector(source_frame.rgb, source_frame.thermal)
    detector(scene[200].rgb, None)
    for name, expected in zip(MAP_NAMES, expected_maps, strict=True):
        np.testing.assert_array_equal(getattr(unread_result, name), expected)


def test_concurrent_calls_match_sequential_calls(detector, scene):
    def compute_saliency(frame):
        return detector(frame.rgb, frame.thermal).saliency

    frames = [scene[index] for index in range(0, 180, 30)]
    with ThreadPoolExecutor(3) as executor:
        actual = list(executor.map(compute_saliency, frames))
    np.testing.assert_array_equal(actual, list(map(compute_saliency, frames)))


@pytest.mark.parametrize(
    ("rgb", "thermal", "expected_message"),
    [
        (None, None, "both images are None"),
        ("frame.png", None, "NumPy array"),
        (np.zeros((0, 0, 3), np.uint8), None, "empty"),
        (np.zeros((3, 48, 64), np.uint8), None, "shape"),
        (np.zeros((48, 64, 3), np.float32), None, "float32"),
        (None, np.full((48, 64), np.nan), "no finite value"),
    ],
)
def test_invalid_image_raises_frame_error(detector, rgb, thermal, expected_message):
    with pytest.raises(FrameError, match=expected_message):
        detector(rgb, thermal)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"backend": "tensorRT"}, "did you mean 'tensorrt'"),
        ({"precision": "float"}, "precision"),
        ({"input_size": 100}, "multiple of 32"),
        ({"input_size": 4096}, "1024"),
    ],
)
def test_invalid_argument_raises_settings_error(arguments, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        Detector(**arguments)


def test_nan_output_raises_backend_error(source_frame, tmp_path):
    model = onnx.load(get_resource_path("models/lite.onnx"))
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > 4:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values * np.nan, tensor.name))
    onnx.save(model, tmp_path / "nan.onnx")
    detector = Detector(tmp_path / "nan.onnx", "openvino", input_size=64)
    with pytest.raises(BackendError, match="NaN"):
        detector(source_frame.rgb, source_frame.thermal)


def test_cpu_path_imports_no_torch_or_telemetry_and_onnx_only_on_cache_miss(empty_cache_directory):
    script = """if True:
        import sys, numpy, rasod_ros
        rasod_ros.Detector(backend="openvino")(numpy.zeros((48, 64, 3), "uint8"), None).saliency
        print(*(name for name in ("torch", "onnx", "openvino_telemetry") if sys.modules.get(name)))
    """
    for expected_imports in ("onnx", ""):
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert (process.returncode, process.stdout.strip()) == (0, expected_imports), process.stderr
