"""The OpenVINO backend, which compiles the model for the CPU."""

import io
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec

from rasod_ros.errors import BackendError, ModelError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Array, Image
from rasod_ros.runtime.backends.protocol import resolve_precision
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.onnx_passes import ONNX_PASS_SOURCE_PATHS
from rasod_ros.runtime.raw_output import RawOutput
from rasod_ros.runtime.reference import ReferenceOutput
from rasod_ros.utils.cache import CacheEntry

# Importing OpenVINO sends telemetry unless the import of this package fails.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

logger = logging.getLogger(__name__)

# In order of preference. fp16 is never the default, because on Arm it also accumulates in 16 bits.
_FLOAT_TYPE_NAMES = {"bf16": "bf16", "fp32": "f32", "fp16": "f16"}
_SOURCE_PATHS = (*ONNX_PASS_SOURCE_PATHS, "runtime/backends/openvino.py")


class OpenVinoBackend:
    """Runs `model` on the CPU. With `precision` auto, a failed precision falls back to fp32.

    `cpu_threads` is the number of inference threads; 0 is one for each physical core.

    Raises `BackendError` if the CPU does not support `precision`, or as `load_network` does.
    """

    name = "openvino"
    supports_resizing = False

    def __init__(
        self, model: Model, preprocessing: Preprocessing, precision: str, cpu_threads: int = 0
    ) -> None:
        self.device = get_cpu_name()
        self.precision = resolve_precision(
            precision, _rank_precisions(model), runtime_name="OpenVINO on this CPU"
        )
        try:
            self._network = load_network(model, preprocessing.size, self.precision, cpu_threads)
        except BackendError as error:
            if precision != "auto" or self.precision == "fp32":
                raise
            logger.warning("falling back from %s to fp32: %s", self.precision, error)
            self.precision = "fp32"
            self._network = load_network(model, preprocessing.size, self.precision, cpu_threads)

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        return self._network(rgb, thermal)


class CompiledNetwork:
    """An `InferenceFunction` over a `compiled_model` of one input size. Not thread-safe."""

    def __init__(self, compiled_model: Any) -> None:
        self._compiled_model = compiled_model
        self._request = compiled_model.create_infer_request()
        self._input_buffers = [tensor.data[0] for tensor in self._request.input_tensors]

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        logits, maps = self.compute_outputs(rgb, thermal)
        return RawOutput(logits[0, 0], maps[0])

    def compute_outputs(self, rgb: Image, thermal: Image) -> tuple[Array, ...]:
        """Return a copy of every graph output for uint8 `rgb` (S×S×3) and `thermal` (S×S)."""
        self._input_buffers[0][...] = rgb
        self._input_buffers[1][..., 0] = thermal
        return self._request.infer().to_tuple()

    @property
    def thread_count(self) -> int:
        """The number of threads that one inference uses."""
        return int(self._compiled_model.get_property("INFERENCE_NUM_THREADS"))

    def export_blob(self) -> bytes:
        """Return the compiled model in the form that `Core.import_model` reads."""
        stream = io.BytesIO()
        self._compiled_model.export_model(stream)
        return stream.getvalue()


def load_network(
    model: Model, input_size: int, precision: str, cpu_threads: int = 0
) -> CompiledNetwork:
    """Compile `model` at `input_size` and `precision`, or restore it from the cache.

    Raises `BackendError` if compilation fails, or if the model stores a reference output for
    `input_size` and the network deviates from it.
    """

    def verify_network(network: CompiledNetwork) -> CompiledNetwork:
        if reference := model.get_reference(input_size):
            reference.verify_inference(network, precision, runtime_name="OpenVINO")
        return network

    def restore_network(blob: bytes) -> CompiledNetwork:
        with _translate_errors():
            config = _make_compile_config(precision, cpu_threads)
            return verify_network(CompiledNetwork(_get_core().import_model(blob, "CPU", config)))

    def build_network() -> tuple[CompiledNetwork, bytes]:
        from rasod_ros.runtime.onnx_passes.targets import optimize_for_cpu

        graph = optimize_for_cpu(model.graph, input_size, precision, model.get_ranges(precision))
        network = verify_network(compile_graph(graph, precision, cpu_threads))
        return network, network.export_blob()

    host_key = (openvino.__version__, get_cpu_name(), _get_cpu_capabilities())
    entry = CacheEntry(
        "openvino", model.graph_digest, input_size, precision, host_key, source_paths=_SOURCE_PATHS
    )
    return entry.restore_or_build(restore_network, build_network)


def load_or_compute_reference(model: Model, input_size: int) -> ReferenceOutput:
    """Return the reference that `model` stores for `input_size`, or else the CPU's fp32 output.

    Raises `ModelError` for an engine that stores none, since it cannot run on the CPU.
    """
    if stored_reference := model.get_reference(input_size):
        return stored_reference
    if model.file.is_engine:
        raise ModelError(
            f"{model.file.path} has no reference output at input_size {input_size}; export it again"
        )

    def compute_reference_json() -> bytes:
        network = load_network(model, input_size, "fp32")
        return msgspec.json.encode(ReferenceOutput.from_inference(network, input_size))

    source_paths = (*_SOURCE_PATHS, "runtime/reference.py")
    entry = CacheEntry("reference", model.graph_digest, input_size, source_paths=source_paths)
    return msgspec.json.decode(entry.read_or_create(compute_reference_json), type=ReferenceOutput)


def compile_graph(graph: bytes, precision: str, cpu_threads: int = 0) -> CompiledNetwork:
    """Compile the ONNX `graph` unmodified at `precision`. Raises `BackendError` on failure."""
    with _translate_errors():
        core, config = _get_core(), _make_compile_config(precision, cpu_threads)
        return CompiledNetwork(core.compile_model(core.read_model(graph), "CPU", config))


def get_cpu_name() -> str:
    """Return the CPU's model name, as OpenVINO reports it."""
    return str(_get_core().get_property("CPU", "FULL_DEVICE_NAME")).strip()


def get_cpu_precisions() -> list[str]:
    """Return the precisions that this CPU supports, with the preferred float type first."""
    return parse_precisions(_get_cpu_capabilities())


def parse_precisions(capabilities: list[str]) -> list[str]:
    """Return the precisions in OpenVINO's `capabilities`, with the preferred float type first."""
    precisions = [name for name in (*_FLOAT_TYPE_NAMES, "int8") if name.upper() in capabilities]
    # OpenVINO reports WINOGRAD on exactly the CPUs with AVX-512. One that has BF16 without it
    # (avx2_vnni_2) only converts bf16 to fp32, and computes no faster.
    if "WINOGRAD" not in capabilities:
        precisions.sort(key=lambda name: name != "fp32")
    return precisions


def _rank_precisions(model: Model) -> list[str]:
    """Rank int8 above fp32 only where it is known to be faster and equally accurate."""
    supported = get_cpu_precisions()
    if model.file.is_bundled and platform.machine() == "x86_64" and supported[0] == "fp32":
        return sorted(supported, key=lambda name: name != "int8")
    return supported


def _get_cpu_capabilities() -> list[str]:
    return _get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _make_compile_config(precision: str, cpu_threads: int) -> dict[str, object]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": cpu_threads,
        # Unquantized nodes of an int8 graph stay fp32, so that every CPU returns the same result.
        "INFERENCE_PRECISION_HINT": _FLOAT_TYPE_NAMES.get(precision, "f32"),
        # Other processes share a robot's cores, and a pinned thread cannot migrate to an idle one.
        "ENABLE_CPU_PINNING": False,
    }


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Re-raise OpenVINO's multi-line `RuntimeError` as a one-line `BackendError`."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise BackendError(f"OpenVINO cannot compile the model: {cause}") from error


@cache
def _get_core() -> Any:
    return openvino.Core()
