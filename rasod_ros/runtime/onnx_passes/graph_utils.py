"""Helpers on top of onnx-graphsurgeon that the passes share."""

from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from rasod_ros.imaging.types import Array


def import_graph(serialized_graph: bytes) -> gs.Graph:
    """Parse `serialized_graph`, with every weight as a `gs.Constant` however it was stored.

    Tensor names are preserved, because stored int8 ranges are keyed by them.
    """
    model = onnx.load_from_string(serialized_graph)
    # The passes change the types of intermediate tensors, which would invalidate these annotations.
    model.graph.ClearField("value_info")
    graph = gs.import_onnx(model)
    # `Graph.fold_constants` would require ONNX Runtime.
    for node in graph.nodes:
        if (values := _evaluate_constant_node(node)) is not None:
            node.outputs.pop().to_constant(values)
    return graph.cleanup()


def serialize_graph(graph: gs.Graph) -> bytes:
    """Remove unused nodes from `graph`, sort it topologically and return it as an ONNX model."""
    return gs.export_onnx(graph.cleanup().toposort()).SerializeToString()


def add_node(
    graph: gs.Graph, op_type: str, *inputs: gs.Tensor | Array, **attributes: Any
) -> gs.Variable:
    """Append a node to `graph` and return its only output. Array `inputs` become constants."""
    # `Graph.layer` scans all tensors on each call, which would make a pass quadratic.
    output = gs.Variable(_generate_name(graph, op_type))
    tensors = [convert_to_tensor(graph, value) for value in inputs]
    graph.nodes.append(gs.Node(op_type, output.name, attributes, tensors, [output]))
    return output


def replace_node(
    graph: gs.Graph, node: gs.Node, op_type: str, *inputs: gs.Tensor | Array, **attributes: Any
) -> None:
    """Replace the operator, inputs and attributes of `node` in place, and keep its outputs."""
    node.inputs = [convert_to_tensor(graph, value) for value in inputs]
    node.op, node.attrs = op_type, attributes


def convert_to_tensor(graph: gs.Graph, value: gs.Tensor | Array) -> gs.Tensor:
    """Return `value` if it is a tensor, or else a constant with a name unique in `graph`."""
    if isinstance(value, gs.Tensor):
        return value
    return gs.Constant(_generate_name(graph, "constant"), np.asarray(value))


def get_conv_parameters(conv: gs.Node) -> tuple[Array, Array]:
    """Return the weight and the bias of `conv`. The bias is zero if the node has none."""
    weight = conv.inputs[1].values
    has_bias = len(conv.inputs) > 2
    return weight, conv.inputs[2].values if has_bias else np.zeros(len(weight), np.float32)


def is_dense_conv(node: gs.Node) -> bool:
    """Return whether `node` is a convolution with a single group."""
    return node.op == "Conv" and node.attrs.get("group", 1) == 1


def has_padding(node: gs.Node) -> bool:
    """Return whether the `pads` attribute of `node` has a nonzero entry."""
    return any(node.attrs.get("pads", ()))


def reshape_per_channel(values: Array) -> Array:
    """Return the C-vector `values` as a 1×C×1×1 float32 array, which broadcasts over NCHW."""
    return values.astype(np.float32).reshape(1, -1, 1, 1)


def _evaluate_constant_node(node: gs.Node) -> Array | None:
    """Return the output of a Constant, or of an Identity or Cast of a constant; otherwise None."""
    if node.op == "Constant":
        return node.attrs["value"].values
    if node.op not in ("Identity", "Cast") or not isinstance(node.inputs[0], gs.Constant):
        return None
    values = node.inputs[0].values
    if node.op == "Cast":
        return values.astype(onnx.helper.tensor_dtype_to_np_dtype(node.attrs["to"]))
    return values


def _generate_name(graph: gs.Graph, prefix: str) -> str:
    graph.name_idx += 1
    return f"rasod/{prefix}.{graph.name_idx}"
