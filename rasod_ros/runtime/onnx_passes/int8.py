"""Explicit (Q/DQ) int8 quantization of convolutions, from the calibrated ranges of their inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx_graphsurgeon as gs

from rasod_ros.imaging.types import Array
from rasod_ros.runtime.onnx_passes.graph_utils import (
    add_node,
    get_conv_parameters,
    has_padding,
    is_dense_conv,
    replace_node,
    reshape_per_channel,
)

ActivationRanges = Mapping[str, Array]
"""Tensor name to a 3×C array: the minimum, mean and maximum of each channel."""

# For smaller kernels (the stem and the heads), quantizing the input costs as much as int8 saves.
_MIN_WEIGHT_COUNT = 4096
# The lower bound on a channel's range, as a fraction of the widest channel's range.
_MIN_RANGE_FRACTION = 0.02
_MIN_QUANTIZATION_STEP = 2.0**-20


@dataclass(frozen=True)
class QuantizationScheme:
    """The integer formats and operators that a runtime supports."""

    unsigned_activations: bool
    max_weight_magnitude: int
    supports_convolution: bool = True
    """If False, only 1×1 convolutions are quantized, and they are rewritten as MatMul."""


# Without VNNI, x86 accumulates pairs of products in 16 bits, which 8-bit weights would saturate,
# and OpenVINO computes signed activations incorrectly. One scheme gives all CPUs equal accuracy.
CPU_SCHEME = QuantizationScheme(unsigned_activations=True, max_weight_magnitude=63)
TENSORRT_SCHEME = QuantizationScheme(unsigned_activations=False, max_weight_magnitude=127)
TENSORRT_RTX_SCHEME = QuantizationScheme(
    unsigned_activations=False, max_weight_magnitude=127, supports_convolution=False
)


class _QuantizedActivation(NamedTuple):
    """`tensor` is (x − shift) / scale after Q/DQ. `shift`, `scale` and `mean` are per channel."""

    tensor: gs.Tensor
    shift: Array
    scale: Array
    mean: Array


def is_quantizable(node: gs.Node) -> bool:
    """Return whether `node` is a dense convolution that is large enough to benefit from int8."""
    return is_dense_conv(node) and math.prod(node.inputs[1].shape) >= _MIN_WEIGHT_COUNT


def quantize_graph(graph: gs.Graph, ranges: ActivationRanges, scheme: QuantizationScheme) -> None:
    """Quantize, in place, each quantizable convolution of `graph` whose input is in `ranges`."""
    padded_tensor_names = {node.inputs[0].name for node in graph.nodes if has_padding(node)}
    activations: dict[str, _QuantizedActivation] = {}
    for conv in list(filter(is_quantizable, graph.nodes)):
        name = conv.inputs[0].name
        if name not in ranges or not (scheme.supports_convolution or _is_pointwise(conv)):
            continue
        if name not in activations:
            activations[name] = _quantize_activation(
                graph, conv.inputs[0], ranges[name], scheme, is_padded=name in padded_tensor_names
            )
        _quantize_weights(graph, conv, activations[name], scheme)


def _is_pointwise(conv: gs.Node) -> bool:
    kernel_size = tuple(conv.inputs[1].shape[2:])
    return kernel_size == (1, 1) and max(conv.attrs.get("strides", [1])) == 1


def _quantize_activation(
    graph: gs.Graph,
    tensor: gs.Tensor,
    channel_ranges: Array,
    scheme: QuantizationScheme,
    *,
    is_padded: bool,
) -> _QuantizedActivation:
    minimum, mean, maximum = channel_ranges
    shift, scale = np.zeros_like(minimum), np.ones_like(minimum)
    # After layer norm and GELU, channel ranges differ widely. Shift each channel and scale it by
    # the square root of its relative range; the weights and bias invert both. Zero padding is
    # incompatible with a shift.
    if minimum.min() < 0 and not is_padded:
        shift = minimum if scheme.unsigned_activations else (minimum + maximum) / 2
        extent = maximum - shift
        relative_extent = extent / max(extent.max(), _MIN_QUANTIZATION_STEP)
        scale = np.sqrt(np.maximum(relative_extent, _MIN_RANGE_FRACTION))
        tensor = add_node(graph, "Sub", tensor, reshape_per_channel(shift))
        tensor = add_node(graph, "Mul", tensor, reshape_per_channel(1 / scale))
    lower_bound = min(((minimum - shift) / scale).min(), 0)
    upper_bound = max(((maximum - shift) / scale).max(), 0)
    if scheme.unsigned_activations:
        step = _round_step((upper_bound - lower_bound) / 255)
        zero_point = np.array(min(round(float(-lower_bound / step)), 255), np.uint8)
    else:
        step, zero_point = _round_step(max(upper_bound, -lower_bound) / 127), np.array(0, np.int8)
    if not scheme.supports_convolution:
        tensor = add_node(graph, "Transpose", tensor, perm=(0, 2, 3, 1))
    return _QuantizedActivation(_insert_qdq(graph, tensor, step, zero_point), shift, scale, mean)


def _quantize_weights(
    graph: gs.Graph, conv: gs.Node, activation: _QuantizedActivation, scheme: QuantizationScheme
) -> None:
    weight, bias = get_conv_parameters(conv)
    scaled_weight, limit = (
        weight * reshape_per_channel(activation.scale),
        scheme.max_weight_magnitude,
    )
    steps = _round_step(np.abs(scaled_weight).max((1, 2, 3), keepdims=True) / limit)
    rounded_weight = np.rint(scaled_weight / steps).clip(-limit, limit) * steps
    # Bias correction: preserving the output for the mean input cancels both the shift and the mean
    # rounding error.
    scaled_mean = (activation.mean - activation.shift) / activation.scale
    bias = bias + weight.sum((2, 3)) @ activation.mean - rounded_weight.sum((2, 3)) @ scaled_mean
    steps, zero_points = steps.ravel(), np.zeros(len(steps), np.int8)
    if scheme.supports_convolution:
        kernel = _insert_qdq(graph, rounded_weight, steps, zero_points, axis=0)
        replace_node(graph, conv, "Conv", activation.tensor, kernel, bias, **conv.attrs)
    else:
        matrix = _insert_qdq(graph, rounded_weight[..., 0, 0].T, steps, zero_points, axis=1)
        product = add_node(graph, "MatMul", activation.tensor, matrix)
        output = add_node(graph, "Add", product, bias)
        replace_node(graph, conv, "Transpose", output, perm=(0, 3, 1, 2))


def _insert_qdq(
    graph: gs.Graph, value: gs.Tensor | Array, step: Array, zero_point: Array, **attributes: int
) -> gs.Variable:
    quantized = add_node(graph, "QuantizeLinear", value, step, zero_point, **attributes)
    return add_node(graph, "DequantizeLinear", quantized, step, zero_point, **attributes)


def _round_step(step: Array | float) -> Array:
    """Round `step` to a nonzero fp16 value, so that the fp16 pass leaves it unchanged."""
    return np.asarray(np.maximum(step, _MIN_QUANTIZATION_STEP), np.float16).astype(np.float32)
