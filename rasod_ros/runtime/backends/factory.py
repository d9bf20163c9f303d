"""Backend selection. A named backend starts or raises; `auto` falls back and reports the cause."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from rasod_ros.errors import BackendError
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.protocol import Backend
from rasod_ros.runtime.model import resolve_model_info
from rasod_ros.runtime.model_file import ModelFile, PathLike
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.utils.concurrency import get_cpu_count

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BackendSelection:
    """A started backend, and the reason that it was selected."""

    backend: Backend
    reason: str
    fell_back: bool = False
    """Whether there is an NVIDIA GPU on which TensorRT failed to start."""

    def __str__(self) -> str:
        backend = self.backend
        return f"{backend.name} {backend.precision} on {backend.device} ({self.reason})"


class BackendFactory:
    """Loads `model` in the form that `backend_name` needs, and starts the backend.

    The parameters and errors are those of `Detector`.
    """

    def __init__(
        self,
        model: PathLike | None,
        backend_name: str,
        precision: str,
        input_size: int | None,
        before_build: Callable[[], None],
        cpu_threads: int = 0,
    ) -> None:
        self.model_file, self._backend_name = ModelFile(model), backend_name
        self._precision, self._before_build = precision, before_build
        self._cpu_threads = cpu_threads
        self._load_model = cache(partial(load_model, self.model_file))
        # The torch backend runs the checkpoint, so it needs no ONNX export.
        model_source = self.model_file.checkpoint if backend_name == "torch" else self._load_model()
        self.info = resolve_model_info(model_source.info, input_size)
        self.preprocessing = self.info.preprocessing

    def select_backend(self) -> BackendSelection:
        """Start the named backend, or for `auto` the fastest one that works."""
        if self._backend_name != "auto":
            return BackendSelection(self._create_backend(self._backend_name), "requested")
        if find_gpu() is None:
            return BackendSelection(self._create_backend("openvino"), "no NVIDIA GPU")
        if self.model_file.is_engine:
            return BackendSelection(self._create_backend("tensorrt"), "the model is an engine")
        return self._select_with_fallback()

    def _select_with_fallback(self) -> BackendSelection:
        failures: list[str] = []
        for name in ("tensorrt", "torch", "openvino"):
            try:
                backend = self._create_backend(name)
            # GPU libraries raise many exception types, and `auto` must fall back from all of them.
            except Exception as error:
                failures.append(f"{name}: {' '.join(str(error).split()) or repr(error)}")
                logger.warning("cannot use %s", failures[-1])
            else:
                reason = "; ".join(failures) or "the fastest"
                return BackendSelection(backend, reason, fell_back=bool(failures))
        raise BackendError(f"no backend works: {'; '.join(failures)}")

    def _create_backend(self, name: str) -> Backend:
        preprocessing, precision = self.preprocessing, self._precision
        cpu_threads = min(self._cpu_threads, get_cpu_count())
        if name == "tensorrt":
            from rasod_ros.runtime.backends.tensorrt.backend import TensorRtBackend

            return TensorRtBackend(self._load_model(), preprocessing, precision, self._before_build)
        if name == "torch":
            # This precedes the import, so that a missing torch raises `MissingExtraError`.
            network = self.model_file.checkpoint.network
            from rasod_ros.runtime.backends.pytorch import TorchBackend

            # On a CPU, `auto` prefers OpenVINO.
            require_cuda = self._backend_name == "auto"
            return TorchBackend(
                network,
                preprocessing,
                precision,
                require_cuda=require_cuda,
                cpu_threads=cpu_threads,
            )
        from rasod_ros.runtime.backends.openvino import OpenVinoBackend

        return OpenVinoBackend(self._load_model(), preprocessing, precision, cpu_threads)
