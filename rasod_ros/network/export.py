"""The tensor interface that every backend runs, and its export to ONNX."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from rasod_ros.network.metadata import INPUT_NAMES, OUTPUT_NAMES, ModelInfo
from rasod_ros.network.rasod import RaSod

# The first opset with LayerNormalization, whose statistics the runtimes compute in fp32.
_OPSET_VERSION = 17
# Smaller initializers save too few bytes to justify a Cast node.
_MIN_COMPRESSED_ELEMENT_COUNT = 1025


class InferenceWrapper(nn.Module):
    """`network` in evaluation mode, with the inputs and outputs of an exported model."""

    def __init__(self, network: RaSod) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, rgb: Tensor, thermal: Tensor) -> tuple[Tensor, Tensor]:
        """Run the network on uint8 images `rgb` (1×H×W×3) and `thermal` (1×H×W×1).

        Returns:
            The fp32 saliency logits, and a 1×4×h×w fp32 tensor of the error logit, the RGB
            uncertainty, the thermal uncertainty and the RGB weight. A channel is zero if the
            network does not predict it.
        """
        dtype = self.network.mean.dtype
        prediction = self.network(*(x.to(dtype).permute(0, 3, 1, 2) for x in (rgb, thermal)))
        logits, rgb_weight = prediction.logits, prediction.rgb_weight
        zeros = rgb_weight * 0
        gates = [x.sigmoid() for x in prediction.gates[-1]] if prediction.gates else [zeros] * 2
        error_logits = zeros if prediction.error is None else prediction.error
        if self.network.decoder.align_corners:
            # The host resizes without aligning corners, so it cannot replace this upsampling.
            logits = self.network.upsample_logits(logits, int(rgb.shape[1]))
        return logits.float(), torch.cat([error_logits, *gates, rgb_weight], 1).float()


def make_example_inputs(input_size: int) -> tuple[Tensor, ...]:
    """Return zero-filled inputs for `InferenceWrapper`, `input_size` pixels high and wide."""
    return tuple(
        torch.zeros(1, input_size, input_size, channels, dtype=torch.uint8) for channels in (3, 1)
    )


def export_onnx(network: RaSod, info: ModelInfo) -> bytes:
    """Return `network` as a serialized ONNX model, with `info` as its metadata.

    The input height and width are dynamic, except with a Swin backbone, whose window partition
    is traced for `info.preprocessing.size`.
    """
    has_static_shape = network.encoder.backbone.channels_last
    dynamic_axes = {name: {1: "height", 2: "width"} for name in INPUT_NAMES}
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            InferenceWrapper(network),
            make_example_inputs(info.preprocessing.size),
            buffer,  # type: ignore[arg-type]
            input_names=INPUT_NAMES,
            output_names=OUTPUT_NAMES,
            dynamic_axes=None if has_static_shape else dynamic_axes,
            opset_version=_OPSET_VERSION,
            # The tracing exporter is ten times faster, and is available in JetPack's torch.
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _compress_initializers(model.graph)
    onnx.helper.set_model_props(model, info.to_metadata())
    return model.SerializeToString()


def _compress_initializers(graph: onnx.GraphProto) -> None:
    """Store fp32 initializers as fp16 where that is lossless. Runtimes constant-fold the Cast."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= _MIN_COMPRESSED_ELEMENT_COUNT:
            fp16_values = values.astype(np.float16)
            if np.array_equal(fp16_values, values):
                name = tensor.name
                tensor.CopyFrom(numpy_helper.from_array(fp16_values, f"{name}.half"))
                cast_node = onnx.helper.make_node(
                    "Cast", [tensor.name], [name], f"{name}.cast", to=onnx.TensorProto.FLOAT
                )
                graph.node.insert(0, cast_node)
