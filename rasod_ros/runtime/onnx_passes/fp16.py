"""Conversion of an fp32 graph to explicitly typed fp16."""

import numpy as np
import onnx_graphsurgeon as gs
from onnx import TensorProto

from rasod_ros.runtime.onnx_passes.graph_utils import add_node, convert_to_tensor, replace_node

# These operators accumulate sums, or sums of squares, that can overflow fp16.
_FP32_OP_TYPES = ("ReduceMean", "LayerNormalization", "InstanceNormalization")


def convert_to_fp16(graph: gs.Graph) -> None:
    """Convert `graph` to fp16 in place. Inputs, outputs and reductions keep their types."""
    output_names = {output.name for output in graph.outputs}
    for node in list(graph.nodes):
        if node.op == "Cast" and node.attrs["to"] == TensorProto.FLOAT:
            node.attrs["to"] = TensorProto.FLOAT16
        if node.op in _FP32_OP_TYPES:
            node.inputs[0] = add_node(graph, "Cast", node.inputs[0], to=TensorProto.FLOAT)
            _cast_output(graph, node, TensorProto.FLOAT16)
        elif node.op != "Resize":  # The `scales` input of Resize must be fp32.
            _convert_constants(graph, node)
        if node.outputs[0].name in output_names:
            _cast_output(graph, node, TensorProto.FLOAT)


def _convert_constants(graph: gs.Graph, node: gs.Node) -> None:
    """Replace the fp32 constants of `node` with fp16 copies; an fp32 node may use the originals."""
    for index, tensor in enumerate(node.inputs):
        if _is_fp32_constant(tensor):
            node.inputs[index] = convert_to_tensor(graph, tensor.values.astype(np.float16))
    for name, value in node.attrs.items():
        if _is_fp32_constant(value):
            node.attrs[name] = gs.Constant("", value.values.astype(np.float16))


def _is_fp32_constant(value: object) -> bool:
    return isinstance(value, gs.Constant) and value.dtype == np.float32


def _cast_output(graph: gs.Graph, node: gs.Node, data_type: int) -> None:
    """Cast the output of `node` to `data_type`, and keep the output tensor's name."""
    original_output = add_node(graph, node.op, *node.inputs, **node.attrs)
    replace_node(graph, node, "Cast", original_output, to=data_type)
