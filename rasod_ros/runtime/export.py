"""Export of a model as a checkpoint, an ONNX file or a TensorRT engine.

In each function, `input_size` is in pixels a side, and 0 or None keeps the model's native size.
`output_path` is replaced atomically.
"""

import dataclasses
import logging
from enum import Enum
from pathlib import Path

import msgspec

from rasod_ros.errors import BackendError
from rasod_ros.network.metadata import encode_metadata
from rasod_ros.runtime.backends.cuda import require_cuda_bindings
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.openvino import OpenVinoBackend, load_or_compute_reference
from rasod_ros.runtime.backends.protocol import resolve_precision
from rasod_ros.runtime.backends.tensorrt.backend import (
    TENSORRT_PRECISIONS,
    get_engine_cache_entry,
    load_verified_engine,
    make_tensorrt_graph,
)
from rasod_ros.runtime.backends.tensorrt.builder import build_engine
from rasod_ros.runtime.backends.tensorrt.library import is_tensorrt_rtx
from rasod_ros.runtime.model import Model, resolve_model_info
from rasod_ros.runtime.model_file import ModelFile, get_engine_metadata_path
from rasod_ros.utils.files import atomic_write

logger = logging.getLogger(__name__)


class EngineBuilder(Enum):
    """The front end that converts the network for TensorRT. The values are those of `--builder`."""

    ONNX = "onnx"
    TORCH_TENSORRT = "torch-tensorrt"


def export_checkpoint(model_file: ModelFile, input_size: int | None, output_path: Path) -> None:
    """Write the checkpoint of `model_file` as safetensors, with fp16 kernels.

    Raises `BackendError` if `model_file` is an exported model.
    """
    checkpoint = model_file.checkpoint
    info = resolve_model_info(checkpoint.info, input_size)
    dataclasses.replace(checkpoint, info=info).save(output_path, half=True)


def export_onnx(model: Model, input_size: int | None, output_path: Path, *, int8: bool) -> None:
    """Write `model` as an fp32 ONNX graph, which each backend converts to its own precision.

    Raises `BackendError` unless the graph first runs on the CPU, in int8 if `int8` is set.
    """
    info = resolve_model_info(model.info, input_size)
    OpenVinoBackend(model, info.preprocessing, "int8" if int8 else "fp32")
    exported_model = model.with_metadata(
        preprocessing=info.preprocessing,
        calibration=info.calibration,
        other_calibrations=info.other_calibrations,
        reference=load_or_compute_reference(model, info.preprocessing.size),
    )
    _write_bytes(output_path, exported_model.graph)


def export_engine(
    model: Model,
    input_size: int | None,
    output_path: Path,
    *,
    precision: str,
    builder: EngineBuilder,
) -> None:
    """Build an engine at `precision` with `builder`, and write it with its JSON sidecar.

    With a GPU, the engine is also verified, and cached for a detector that loads `model`. Raises
    `BackendError` if the build or the verification fails, or if `builder` needs an absent GPU.
    """
    preprocessing = model.get_preprocessing(input_size)
    precision = resolve_precision(precision, TENSORRT_PRECISIONS, runtime_name="TensorRT")
    gpu, input_size = find_gpu(), preprocessing.size
    if gpu is not None:
        require_cuda_bindings("tensorrt")
    elif builder is EngineBuilder.TORCH_TENSORRT or not is_tensorrt_rtx():
        raise BackendError(
            f"no NVIDIA GPU was found, and {output_path.name} can be built only on the GPU that "
            "will run it; export it on that machine"
        )
    reference = load_or_compute_reference(model, input_size)
    logger.info("building a TensorRT engine; this can take minutes")
    if builder is EngineBuilder.TORCH_TENSORRT:
        network = model.file.checkpoint.network
        from rasod_ros.runtime.backends.tensorrt.torch_builder import build_engine_with_torch

        engine = build_engine_with_torch(network, input_size, precision)
    else:
        engine = build_engine(make_tensorrt_graph(model, input_size, precision))
    if gpu is None:
        logger.warning("there is no GPU, so the engine will be verified only when it is loaded")
    else:
        load_verified_engine(model, preprocessing, precision, engine)
        get_engine_cache_entry(model, input_size, precision, gpu).write(engine)
    metadata = model.info.with_input_size(input_size).to_metadata() | encode_metadata(
        {"precision": precision, "reference": reference}
    )
    _write_bytes(output_path, engine)
    _write_bytes(get_engine_metadata_path(output_path), msgspec.json.encode(metadata))


def _write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
