"""The sequence of passes for each target runtime.

Every function takes and returns a serialized ONNX model, and raises `BackendError` if the model has
a fixed input size other than `input_size` (pixels a side).
"""

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import version_converter

from rasod_ros.errors import BackendError
from rasod_ros.runtime.onnx_passes import int8
from rasod_ros.runtime.onnx_passes.fp16 import convert_to_fp16
from rasod_ros.runtime.onnx_passes.graph_utils import import_graph, serialize_graph
from rasod_ros.runtime.onnx_passes.layer_norm import lower_layer_norms

# The first opset whose QuantizeLinear accepts fp16.
_FP16_QUANTIZATION_OPSET = 19


def set_input_size(serialized_graph: bytes, input_size: int) -> bytes:
    """Fix the height and width of the inputs at `input_size`, and apply no other pass."""
    return serialize_graph(_import_with_input_size(serialized_graph, input_size))


def optimize_for_cpu(
    serialized_graph: bytes, input_size: int, precision: str, ranges: int8.ActivationRanges
) -> bytes:
    """Specialize a graph for OpenVINO. `ranges` is read only if `precision` is int8."""
    graph = _import_with_input_size(serialized_graph, input_size)
    if precision == "int8":
        int8.quantize_graph(graph, ranges, int8.CPU_SCHEME)
    # The squares in the lowered form could overflow fp16.
    if precision != "fp16":
        lower_layer_norms(graph)
    return serialize_graph(graph)


def optimize_for_tensorrt(
    serialized_graph: bytes,
    input_size: int,
    precision: str,
    ranges: int8.ActivationRanges,
    *,
    is_rtx: bool,
) -> bytes:
    """Specialize a graph for TensorRT, or for TensorRT-RTX if `is_rtx`.

    `ranges` is read only if `precision` is int8; the unquantized nodes are then fp16.
    """
    if precision == "int8":
        model = onnx.load_from_string(serialized_graph)
        model = version_converter.convert_version(model, _FP16_QUANTIZATION_OPSET)
        serialized_graph = model.SerializeToString()
    graph = _import_with_input_size(serialized_graph, input_size)
    if precision == "int8":
        scheme = int8.TENSORRT_RTX_SCHEME if is_rtx else int8.TENSORRT_SCHEME
        int8.quantize_graph(graph, ranges, scheme)
    if precision != "fp32":
        convert_to_fp16(graph)
    return serialize_graph(graph)


def make_calibration_graph(serialized_graph: bytes, input_size: int) -> tuple[bytes, list[str]]:
    """Return `serialized_graph` with every quantizable activation as an output, and their names."""
    graph = _import_with_input_size(serialized_graph, input_size)
    convs = filter(int8.is_quantizable, graph.nodes)
    activations = {conv.inputs[0].name: conv.inputs[0] for conv in convs}
    names = sorted(activations)
    graph.outputs = [activations[name] for name in names]
    for output in graph.outputs:
        output.dtype = np.float32
    return serialize_graph(graph), names


def _import_with_input_size(serialized_graph: bytes, input_size: int) -> gs.Graph:
    graph = import_graph(serialized_graph)
    for tensor in graph.inputs:
        for dimension in tensor.shape[1:3]:
            if isinstance(dimension, int) and dimension != input_size:
                raise BackendError(
                    f"input_size is {input_size}, but this model runs only at "
                    f"input_size {dimension}"
                )
        tensor.shape[1:3] = [input_size, input_size]
    return graph
