"""Lowering of ConvNeXt's channel-wise layer norm to 1×1 convolutions.

The exporter places the operator between two transposes, for which OpenVINO copies the feature map
four times. Convolutions and elementwise operators run in the feature map's existing layout.
"""

import numpy as np
import onnx_graphsurgeon as gs

from rasod_ros.runtime.onnx_passes.graph_utils import (
    add_node,
    get_conv_parameters,
    has_padding,
    is_dense_conv,
    replace_node,
    reshape_per_channel,
)

_NCHW_TO_NHWC, _NHWC_TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def lower_layer_norms(graph: gs.Graph) -> None:
    """Rewrite each Transpose, LayerNormalization, Transpose sequence of `graph` in place.

    The affine parameters are folded into the next convolution where it is the only consumer.
    """
    for node in list(graph.nodes):
        if not (
            _is_transpose(node, _NHWC_TO_NCHW)
            and node.i().op == "LayerNormalization"
            and _is_transpose(node.i().i(), _NCHW_TO_NHWC)
        ):
            continue
        layer_norm = node.i()
        scale, shift = (tensor.values for tensor in layer_norm.inputs[1:])
        normalized = _add_channel_normalization(
            graph, layer_norm.i().inputs[0], len(scale), layer_norm.attrs["epsilon"]
        )
        consumer, *other_consumers = node.outputs[0].outputs
        if is_dense_conv(consumer) and not other_consumers and not has_padding(consumer):
            weight, bias = get_conv_parameters(consumer)
            weight, bias = weight * reshape_per_channel(scale), bias + weight.sum((2, 3)) @ shift
            replace_node(graph, consumer, "Conv", normalized, weight, bias, **consumer.attrs)
        else:
            scaled = add_node(graph, "Mul", normalized, reshape_per_channel(scale))
            replace_node(graph, node, "Add", scaled, reshape_per_channel(shift))


def _add_channel_normalization(
    graph: gs.Graph, tensor: gs.Tensor, channel_count: int, epsilon: float
) -> gs.Variable:
    """Add the nodes of (x − mean) / sqrt(variance + `epsilon`) over the channels of `tensor`."""
    mean_kernel = reshape_per_channel(np.full(channel_count, 1 / channel_count))
    mean = add_node(graph, "Conv", tensor, mean_kernel)
    # Subtracting twice is faster than storing the difference.
    squares = add_node(graph, "Pow", add_node(graph, "Sub", tensor, mean), np.array(2, np.float32))
    variance = add_node(graph, "Conv", squares, mean_kernel, np.array([epsilon], np.float32))
    inverse_std = add_node(graph, "Pow", variance, np.array(-0.5, np.float32))
    return add_node(graph, "Mul", add_node(graph, "Sub", tensor, mean), inverse_std)


def _is_transpose(node: gs.Node, permutation: tuple[int, ...]) -> bool:
    return node.op == "Transpose" and tuple(node.attrs.get("perm", ())) == permutation
