"""The TensorRT backend. Every engine, stored or newly built, is verified before it is used."""

import logging
from collections.abc import Callable
from functools import partial

from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image
from rasod_ros.runtime.backends.cuda import require_cuda_bindings
from rasod_ros.runtime.backends.cuda.gpu import GpuInfo, require_gpu
from rasod_ros.runtime.backends.protocol import resolve_precision
from rasod_ros.runtime.backends.tensorrt.builder import build_engine
from rasod_ros.runtime.backends.tensorrt.library import get_tensorrt_version, is_tensorrt_rtx
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.onnx_passes import ONNX_PASS_SOURCE_PATHS
from rasod_ros.runtime.raw_output import InferenceFunction, RawOutput
from rasod_ros.runtime.reference import ReferenceOutput
from rasod_ros.utils.cache import CacheEntry

logger = logging.getLogger(__name__)

# The first is the default.
TENSORRT_PRECISIONS = ("fp16", "fp32", "int8")
_SOURCE_PATHS = (*ONNX_PASS_SOURCE_PATHS, "runtime/backends/tensorrt/builder.py")


class TensorRtBackend:
    """Runs `model` as an engine. On a cache miss, `before_build` is called before the build.

    Raises `BackendError` if there is no GPU, if `precision` is unsupported, or if the engine fails
    to build, load or verify; and `MissingExtraError` without TensorRT or cuda-bindings.
    """

    name = "tensorrt"
    supports_resizing = True

    def __init__(
        self,
        model: Model,
        preprocessing: Preprocessing,
        precision: str,
        before_build: Callable[[], None],
    ) -> None:
        gpu = require_gpu()
        self.device = gpu.name
        supported = [model.engine_precision] if model.file.is_engine else TENSORRT_PRECISIONS
        self.precision = resolve_precision(
            precision, supported, runtime_name=f"TensorRT with {model.file.path.name}"
        )
        require_cuda_bindings("tensorrt")
        load_engine = partial(load_verified_engine, model, preprocessing, self.precision)

        def build_and_load_engine() -> tuple[InferenceFunction, bytes]:
            graph = make_tensorrt_graph(model, preprocessing.size, self.precision)
            before_build()
            logger.info("building a TensorRT engine for %s; this can take minutes, once", gpu.name)
            engine = build_engine(graph)
            return load_engine(engine), engine

        if model.file.is_engine:
            self._run_inference = load_engine(model.content)
        else:
            entry = get_engine_cache_entry(model, preprocessing.size, self.precision, gpu)
            self._run_inference = entry.restore_or_build(load_engine, build_and_load_engine)

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        return self._run_inference(rgb, thermal)


def make_tensorrt_graph(model: Model, input_size: int, precision: str) -> bytes:
    """Return the ONNX graph of `model` at `input_size` and `precision`, for `build_engine`."""
    from rasod_ros.runtime.onnx_passes.targets import optimize_for_tensorrt

    return optimize_for_tensorrt(
        model.graph, input_size, precision, model.get_ranges(precision), is_rtx=is_tensorrt_rtx()
    )


def get_engine_cache_entry(
    model: Model, input_size: int, precision: str, gpu: GpuInfo
) -> CacheEntry:
    """Return the cache entry for `model`, `input_size`, `precision`, `gpu` and TensorRT version."""
    key_parts = (model.graph_digest, input_size, precision, get_tensorrt_version(), gpu)
    return CacheEntry("engine", *key_parts, source_paths=_SOURCE_PATHS)


def load_verified_engine(
    model: Model, preprocessing: Preprocessing, precision: str, engine: bytes
) -> InferenceFunction:
    """Load the serialized `engine`, and verify it against the reference output of `model`.

    Raises `BackendError` if it fails to load, or deviates by more than `precision` allows.
    """
    session = _create_session(engine, preprocessing)
    reference = _get_reference(model, preprocessing.size)
    reference.verify_inference(session, precision, runtime_name="the TensorRT engine")
    return session


def _get_reference(model: Model, input_size: int) -> ReferenceOutput:
    """Return the reference at `input_size`, without importing OpenVINO if `model` stores it."""
    if stored_reference := model.get_reference(input_size):
        return stored_reference
    from rasod_ros.runtime.backends.openvino import load_or_compute_reference

    return load_or_compute_reference(model, input_size)


def _create_session(engine: bytes, preprocessing: Preprocessing) -> InferenceFunction:
    from rasod_ros.runtime.backends.cuda.session import CudaSession
    from rasod_ros.runtime.backends.tensorrt.runner import EngineRunner

    return CudaSession(partial(EngineRunner, engine), preprocessing)
