"""Building an engine with Torch-TensorRT, directly from the PyTorch network."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rasod_ros.errors import BackendError, MissingExtraError, require_modules
from rasod_ros.network.export import InferenceWrapper, make_example_inputs
from rasod_ros.network.optimization.passes import fuse_network
from rasod_ros.network.rasod import RaSod
from rasod_ros.runtime.backends.cuda.gpu import activate_selected_gpu, require_gpu
from rasod_ros.runtime.backends.protocol import resolve_precision
from rasod_ros.runtime.eager import TORCH_DTYPES

_BUILDER_NAME = "the torch-tensorrt builder"
_JETSON_HINT = "a Jetson needs NVIDIA's own build of Torch-TensorRT for its JetPack, not PyPI's"


class _Fp32ReductionMode(TorchFunctionMode):
    """Casts reductions to fp32 explicitly. PyTorch does so implicitly, but TensorRT does not."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in (Tensor.mean, functional.layer_norm):
            return func(*args, **kwargs)
        fp32_kwargs = {key: _cast_to_fp32(value) for key, value in kwargs.items()}
        return func(*map(_cast_to_fp32, args), **fp32_kwargs).to(args[0].dtype)


class _Fp32ReductionWrapper(InferenceWrapper):
    def forward(self, rgb: Tensor, thermal: Tensor) -> tuple[Tensor, Tensor]:
        with _Fp32ReductionMode():
            return super().forward(rgb, thermal)


class _ExceptionRecorder(logging.Handler):
    """Retains the last exception that was logged with `exc_info`."""

    exception: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.exception = record.exc_info[1]


def export_program(network: RaSod, input_size: int, precision: str) -> torch.export.ExportedProgram:
    """Export a fused copy of `network` at `input_size` pixels, typed explicitly as `precision`.

    Raises `BackendError` unless `precision` is auto, fp16 or fp32.
    """
    precision = resolve_precision(precision, ("fp16", "fp32"), runtime_name=_BUILDER_NAME)
    module = _Fp32ReductionWrapper(fuse_network(network)).to(TORCH_DTYPES[precision])
    return torch.export.export(module, make_example_inputs(input_size), strict=False)


def build_engine_with_torch(network: RaSod, input_size: int, precision: str) -> bytes:
    """Build one serialized engine of `network`, with no fallback to PyTorch operators.

    Raises `MissingExtraError` without Torch-TensorRT, and `BackendError` if there is no GPU or the
    conversion fails.
    """
    torch_tensorrt = _import_torch_tensorrt()
    activate_selected_gpu()
    program = export_program(network, input_size, precision)
    inputs = [
        torch_tensorrt.Input(tuple(tensor.shape), dtype=tensor.dtype)
        for tensor in make_example_inputs(input_size)
    ]
    library_logger, recorder = logging.getLogger("torch_tensorrt"), _ExceptionRecorder()
    library_logger.addHandler(recorder)
    try:
        return torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            program,
            arg_inputs=inputs,
            require_full_compilation=True,
            # Version 2.8 needs this. Later versions always use the graph's types.
            use_explicit_typing=True,
        )
    # The lowering passes and the converters raise many exception types.
    except Exception as error:
        # Versions 2.8 to 2.11 only log a conversion error, and then read an unbound variable.
        cause = recorder.exception if isinstance(error, UnboundLocalError) else error.__cause__
        raise BackendError(
            f"Torch-TensorRT failed ({_summarize_error(cause or error)}); try --builder onnx"
        ) from error
    finally:
        library_logger.removeHandler(recorder)


def _import_torch_tensorrt() -> Any:
    try:
        require_modules("torch_tensorrt", extra="torch-tensorrt", purpose=_BUILDER_NAME)
    except MissingExtraError as error:
        raise MissingExtraError(f"{error} ({_JETSON_HINT})") from None
    require_gpu()  # The import queries the GPU.
    try:
        import torch_tensorrt
    except (ImportError, OSError, RuntimeError) as error:
        raise BackendError(
            f"cannot import torch_tensorrt ({_summarize_error(error)}); install the version for "
            f"PyTorch {torch.__version__} ({_JETSON_HINT})"
        ) from error
    return torch_tensorrt


def _summarize_error(error: BaseException) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0]


def _cast_to_fp32(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) else value
