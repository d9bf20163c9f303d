"""Building an engine with TensorRT's ONNX parser."""

import logging
from typing import Any

from rasod_ros.errors import BackendError, format_install_command
from rasod_ros.runtime.backends.cuda.gpu import GpuInfo, activate_selected_gpu, find_gpu
from rasod_ros.runtime.backends.tensorrt.library import (
    get_tensorrt_logger,
    get_tensorrt_version,
    import_tensorrt,
    is_tensorrt_rtx,
)

logger = logging.getLogger(__name__)


def build_engine(graph: bytes) -> bytes:
    """Build a serialized engine from the ONNX `graph`, with the tensor types that it declares.

    Without a GPU, TensorRT-RTX builds a portable engine. Raises `BackendError` on failure.
    """
    trt, gpu = import_tensorrt(), find_gpu()
    activate_selected_gpu()
    try:
        builder = trt.Builder(get_tensorrt_logger())
    # The bindings raise TypeError when the native constructor returns null.
    except TypeError as error:
        raise BackendError(
            f"{get_tensorrt_version()} cannot initialize CUDA; install the build for this driver"
        ) from error
    # TensorRT 10 needs the flag. TensorRT 11 and TensorRT-RTX are always strongly typed.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    # The parser owns the network's weights, so it must outlive the build.
    parser = trt.OnnxParser(network, get_tensorrt_logger())
    if not parser.parse(graph):
        raise BackendError(f"TensorRT cannot parse the model: {parser.get_error(0).desc()}")
    engine = None
    if is_tensorrt_rtx() and gpu is not None:
        engine = _build_for_current_gpu(builder, network)
        if engine is None:
            logger.warning("TensorRT-RTX cannot target %s; building a portable engine", gpu.name)
    if engine is None:
        engine = builder.build_serialized_network(network, builder.create_builder_config())
    if engine is None:
        raise BackendError(
            f"{get_tensorrt_version()} cannot build an engine: {describe_engine_failure(gpu)}"
        )
    return bytes(engine)


def describe_engine_failure(gpu: GpuInfo | None, fix_hint: str = "see its error on stderr") -> str:
    """Return the cause and fix if TensorRT-RTX has no target for `gpu`, or else `fix_hint`."""
    if gpu is None or not is_tensorrt_rtx():
        return fix_hint
    major, minor = gpu.compute_capability
    if hasattr(import_tensorrt().ComputeCapability, f"SM{major}{minor}"):
        return fix_hint
    return (
        f"it has no target for {gpu.name} (compute capability {major}.{minor}); for standard "
        f"TensorRT, run in the checkout: {format_install_command('tensorrt')}"
    )


def _build_for_current_gpu(builder: Any, network: Any) -> Any:
    """Return a TensorRT-RTX engine that targets only the current GPU, or None on failure."""
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(import_tensorrt().ComputeCapability.CURRENT, 0):
        return None
    return builder.build_serialized_network(network, config)
