"""Measurement of the activation ranges that int8 quantization needs, on a user's frames."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from rasod_ros.errors import SourceError
from rasod_ros.imaging.types import Array, Image
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.runtime.backends.openvino import compile_graph
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.onnx_passes.targets import make_calibration_graph
from rasod_ros.runtime.reference import make_test_pattern

# One frame in this many is repeated with each camera missing, and with a dark RGB image.
_FAULT_INTERVAL_FRAMES = 8
_NON_CHANNEL_AXES = (0, 2, 3)


def calibrate_int8(model: Model, input_size: int, inputs: Iterable[NetworkInput]) -> Model:
    """Return a copy of `model` with the activation ranges measured on `inputs`.

    The images of `inputs` are `input_size` pixels a side. Raises `SourceError` if there are none.
    """
    graph, tensor_names = make_calibration_graph(model.graph, input_size)
    network = compile_graph(graph, "fp32")
    statistics: dict[str, list[Array]] = defaultdict(list)
    for rgb, thermal in _iter_calibration_images(inputs, input_size):
        activations = network.compute_outputs(rgb, thermal)
        for name, activation in zip(tensor_names, activations, strict=True):
            # A convolution of a single pixel has negligible cost, and is not quantized.
            if activation.shape[-1] > 1:
                statistics[name].append(_compute_channel_statistics(activation))
    return model.with_int8_ranges(
        {name: _merge_statistics(frame_values) for name, frame_values in statistics.items()}
    )


def _compute_channel_statistics(activation: Array) -> Array:
    return np.stack([reduce(activation, _NON_CHANNEL_AXES) for reduce in (np.min, np.mean, np.max)])


def _merge_statistics(frame_statistics: list[Array]) -> Array:
    minima, means, maxima = np.stack(frame_statistics, 1)
    return np.stack([minima.min(0), means.mean(0), maxima.max(0)])


def _iter_calibration_images(
    inputs: Iterable[NetworkInput], input_size: int
) -> Iterator[tuple[Image, Image]]:
    """Yield `inputs`, plus camera faults that they may lack and that narrow ranges would clip."""
    blank_rgb = np.zeros((input_size, input_size, 3), np.uint8)
    blank_thermal, index = blank_rgb[..., 0], -1
    for index, network_input in enumerate(inputs):
        rgb = blank_rgb if network_input.rgb is None else network_input.rgb
        thermal = blank_thermal if network_input.thermal is None else network_input.thermal
        yield rgb, thermal
        if index % _FAULT_INTERVAL_FRAMES == 0:
            yield from ((blank_rgb, thermal), (rgb, blank_thermal), (rgb // 8, thermal))
    if index < 0:
        raise SourceError("the source has no frame to calibrate on")
    yield make_test_pattern(input_size)
