import numpy as np
import onnx
import onnx_graphsurgeon as gs
import pytest

from rasod_ros import Detector
from rasod_ros.errors import BackendError, SourceError
from rasod_ros.runtime.backends.openvino import load_network
from rasod_ros.runtime.int8_calibration import calibrate_int8
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.runtime.onnx_passes.graph_utils import import_graph
from rasod_ros.runtime.onnx_passes.targets import (
    optimize_for_cpu,
    optimize_for_tensorrt,
    set_input_size,
)
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.images import compute_mean_absolute_error

pytest.importorskip("torch")

from rasod_ros.network.export import InferenceWrapper
from rasod_ros.runtime.eager import run_eager
from tests.runtime.onnx_passes.evaluator import make_evaluator

CHECKPOINT_PATH = get_resource_path("models/lite.safetensors")


def find_nodes(graph, op_type):
    return [node for node in import_graph(graph).nodes if node.op == op_type]


def test_cpu_graph_has_no_layer_norm_and_matches_pytorch(lite_model, source_frame):
    assert not find_nodes(optimize_for_cpu(lite_model.graph, 96, "fp32", {}), "LayerNormalization")
    compiled_detector = Detector(lite_model.file.path, "openvino", "fp32", 96)
    eager_detector = Detector(CHECKPOINT_PATH, "torch", "fp32", 96)
    for images in ((source_frame.rgb, source_frame.thermal), (None, source_frame.thermal)):
        actual, expected = compiled_detector(*images), eager_detector(*images)
        for name in ("saliency", "uncertainty", "thermal_uncertainty", "modality_weight"):
            assert np.abs(getattr(actual, name) - getattr(expected, name)).max() < 1e-3


def test_cpu_int8_approximates_fp32(lite_model, source_frame):
    fp32_detector, int8_detector = (
        Detector(lite_model.file.path, "openvino", precision) for precision in ("fp32", "int8")
    )
    rgb, thermal = source_frame.rgb, source_frame.thermal
    for images in ((rgb, thermal), (rgb, None), (rgb // 10, thermal)):
        actual, expected = int8_detector(*images), fp32_detector(*images)
        assert 0 < compute_mean_absolute_error(actual.saliency, expected.saliency) < 0.01
        assert actual.reliability.rgb == pytest.approx(expected.reliability.rgb, abs=0.1)


def test_released_network_int8_approximates_fp32(
    released_model, released_checkpoint_file, source_frame
):
    resize_image = released_model.info.preprocessing.resize_image
    images = resize_image(source_frame.rgb), resize_image(source_frame.thermal)
    actual = load_network(released_model, 64, "int8")(*images).logits
    module = InferenceWrapper(released_checkpoint_file.checkpoint.network)
    expected = run_eager(module, *images).logits
    assert 0 < compute_mean_absolute_error(actual, expected) < 0.15 * expected.std()


def test_every_stored_range_applies_and_cannot_saturate_a_cpu_without_vnni():
    model = load_model()
    graph = optimize_for_cpu(model.graph, 64, "int8", model.int8_ranges)
    kernel_count = activation_count = 0
    for node in find_nodes(graph, "QuantizeLinear"):
        tensor, steps, zero_point = node.inputs
        if isinstance(tensor, gs.Constant):
            assert 2 * 255 * np.abs(tensor.values / steps.values[:, None, None, None]).max() < 2**15
            kernel_count += 1
        else:
            assert zero_point.dtype == np.uint8
            activation_count += 1
    assert kernel_count >= 24
    assert activation_count == len(model.int8_ranges)


def test_graph_with_a_fixed_input_size_rejects_another():
    with pytest.raises(BackendError, match=r"input_size is 96.*only at input_size 64"):
        set_input_size(set_input_size(load_model().graph, 64), 96)


def test_int8_without_calibration_raises_with_a_fix_hint():
    with pytest.raises(BackendError, match=r"not calibrated.*rasod export"):
        Detector(CHECKPOINT_PATH, "openvino", "int8")


def test_calibration_without_frames_raises_source_error():
    with pytest.raises(SourceError, match="no frame"):
        calibrate_int8(load_model(), 64, [])


@pytest.mark.parametrize(
    ("fixture_name", "precision", "is_rtx"),
    [
        ("lite_model", "fp16", False),
        ("lite_model", "int8", False),
        ("lite_model", "int8", True),
        ("released_model", "fp16", False),
    ],
)
def test_tensorrt_graph_type_checks_and_matches_the_reference(
    request, fixture_name, precision, is_rtx
):
    model = request.getfixturevalue(fixture_name)
    input_size, ranges = model.info.preprocessing.size, model.int8_ranges
    graph = optimize_for_tensorrt(model.graph, input_size, precision, ranges, is_rtx=is_rtx)
    typed_graph = onnx.shape_inference.infer_shapes(graph, check_type=True, strict_mode=True).graph
    data_types = {value.name: value.type.tensor_type.elem_type for value in typed_graph.value_info}
    for node in typed_graph.node:
        if node.op_type in ("ReduceMean", "LayerNormalization"):
            assert data_types[node.input[0]] == onnx.TensorProto.FLOAT
        elif node.op_type in ("Conv", "MatMul"):
            assert data_types[node.output[0]] == onnx.TensorProto.FLOAT16
    is_quantized = any(node.op_type == "QuantizeLinear" for node in typed_graph.node)
    assert is_quantized == (precision == "int8")
    reference = model.get_reference(input_size)
    reference.verify_inference(make_evaluator(graph), precision, runtime_name="the graph")


def test_fp16_does_not_overflow_on_extreme_images(lite_model):
    run_fp16, run_fp32 = (
        make_evaluator(optimize_for_tensorrt(lite_model.graph, 64, precision, {}, is_rtx=False))
        for precision in ("fp16", "fp32")
    )
    noise = np.random.default_rng(0).integers(0, 2, (64, 64, 3), np.uint8) * 255
    for rgb in (noise, noise * 0, noise | 255):
        actual, expected = run_fp16(rgb, rgb[..., 0]), run_fp32(rgb, rgb[..., 0])
        assert compute_mean_absolute_error(actual.logits, expected.logits) < 0.1
