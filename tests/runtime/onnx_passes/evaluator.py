"""Graph evaluation with every tensor stored in its declared type, unlike in CPU runtimes.

The slowest operators of the ONNX reference evaluator are replaced by those of PyTorch, which
accumulate in fp32 as a GPU does.
"""

import numpy as np
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.nn import functional

from rasod_ros.runtime.raw_output import RawOutput


def call_in_fp32(function, *arrays, **options):
    tensors = [None if x is None else torch.from_numpy(x.astype(np.float32)) for x in arrays]
    return (function(*tensors, **options).numpy().astype(arrays[0].dtype),)


class Conv(OpRun):
    def _run(self, x, weight, bias=None, *, strides, pads, dilations, group, **_):
        assert x.dtype == weight.dtype
        options = {"stride": strides, "padding": pads[:2], "dilation": dilations, "groups": group}
        return call_in_fp32(functional.conv2d, x, weight, bias, **options)


class MatMul(OpRun):
    def _run(self, a, b):
        return call_in_fp32(torch.matmul, a, b)


class Erf(OpRun):
    def _run(self, x):
        return call_in_fp32(torch.erf, x)


class Sigmoid(OpRun):
    def _run(self, x):
        return call_in_fp32(torch.sigmoid, x)


class Resize(OpRun):
    def _run(self, x, roi, scales, *, coordinate_transformation_mode, **_):
        align_corners = coordinate_transformation_mode == "align_corners"
        options = {
            "scale_factor": float(scales[-1]),
            "mode": "bilinear",
            "align_corners": align_corners,
        }
        return call_in_fp32(functional.interpolate, x, **options)


class MaxPool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, **_):
        options = {"kernel_size": kernel_shape, "stride": strides, "padding": pads[:2]}
        return call_in_fp32(functional.max_pool2d, x, **options)


class AveragePool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, count_include_pad, **_):
        options = {"kernel_size": kernel_shape, "stride": strides, "padding": pads[:2]}
        return call_in_fp32(
            functional.avg_pool2d, x, count_include_pad=bool(count_include_pad), **options
        )


def make_evaluator(graph):
    fast_operators = [Conv, MatMul, Erf, Sigmoid, Resize, MaxPool, AveragePool]
    evaluator = ReferenceEvaluator(graph, new_ops=fast_operators)

    def run_inference(rgb, thermal):
        logits, maps = evaluator.run(None, {"rgb": rgb[None], "thermal": thermal[None, ..., None]})
        return RawOutput(logits[0, 0], maps[0])

    return run_inference
