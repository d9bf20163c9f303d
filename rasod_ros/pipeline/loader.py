"""Background loading of the detector, because the first TensorRT engine build takes minutes."""

import contextlib
import threading
import time
from enum import Enum, auto

from msgspec.structs import replace

from rasod_ros.errors import RasodError
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.detector import Detector
from rasod_ros.sensors.status import DiagnosticLevel, Status

# Resolution of the elapsed time in the status message, and so the interval of progress logging.
_PROGRESS_INTERVAL_SECONDS = 10
_CANCELLATION_POLL_SECONDS = 0.02
# Neither phase can be interrupted, so each runs for one loader at a time. The locks are separate,
# so that an abandoned engine build does not delay the CPU fallback of the next loader.
_LOAD_LOCK, _BUILD_LOCK = threading.Lock(), threading.Lock()


class _LoadCancelled(BaseException):
    """Ends the thread of a cancelled loader. Backend selection would catch an `Exception`."""


class LoaderState(Enum):
    """The phase of a `DetectorLoader`. READY and FAILED are final."""

    LOADING_MODEL = auto()
    BUILDING_ENGINE = auto()
    READY = auto()
    FAILED = auto()


class DetectorLoader:
    """Creates the detector for `parameters` on a thread that starts on construction.

    Attributes:
        state: The current phase.
        detector: None until one is usable. With `backend: auto` it is a CPU fallback during a
            TensorRT engine build, and is then replaced.
        error_message: The cause of a failure; otherwise empty.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.state = LoaderState.LOADING_MODEL
        self.detector: Detector | None = None
        self.error_message = ""
        self._parameters = parameters
        self._start_seconds = time.monotonic()
        self._cancelled, self._held_lock = threading.Event(), contextlib.ExitStack()
        threading.Thread(target=self._load_detector, name="loader", daemon=True).start()

    def cancel(self) -> None:
        """Abandon the load. A phase that is already running completes, but no other one starts."""
        self._cancelled.set()

    def get_status(self) -> Status:
        """Return the `inference` diagnostic status, with the `LoaderState` as its `state`."""
        # The loader thread writes `state` last, so it is read first.
        state, detector = self.state, self.detector
        if state is LoaderState.FAILED:
            return Status(DiagnosticLevel.ERROR, self.error_message, state=state)
        if detector is None:
            return Status(DiagnosticLevel.STALE, self._format_progress(state), state=state)
        selection, backend = detector.selection, detector.selection.backend
        values = {
            "backend": backend.name,
            "precision": backend.precision,
            "model": detector.model.path,
            "input size": detector.preprocessing.size,
            "calibrated": detector.info.calibration is not None,
        }
        if state is LoaderState.BUILDING_ENGINE:
            level = DiagnosticLevel.WARN
            message = f"{self._format_progress(state)}; {backend.name} runs meanwhile"
        else:
            level = DiagnosticLevel.WARN if selection.fell_back else DiagnosticLevel.OK
            message = str(selection)
        return Status(level, message, values, backend.device, state)

    def _format_progress(self, state: LoaderState) -> str:
        is_building = state is LoaderState.BUILDING_ENGINE
        message = "building a TensorRT engine" if is_building else "loading the model"
        elapsed_seconds = int(time.monotonic() - self._start_seconds)
        elapsed_seconds -= elapsed_seconds % _PROGRESS_INTERVAL_SECONDS
        return f"{message}, {elapsed_seconds} s so far" if elapsed_seconds else message

    def _load_detector(self) -> None:
        try:
            self._switch_lock(_LOAD_LOCK)
            self.detector = Detector.from_parameters(
                self._parameters, before_build=self._on_engine_build
            )
            self.state = LoaderState.READY
        except _LoadCancelled:
            pass
        # An exception cannot propagate from this thread, so every type is reported in the status.
        except Exception as error:
            self.error_message = str(error) if isinstance(error, RasodError) else repr(error)
            self.state = LoaderState.FAILED
        finally:
            self._held_lock.close()

    def _switch_lock(self, lock: threading.Lock) -> None:
        """Release the held lock and wait for `lock`. Raise `_LoadCancelled` after `cancel`."""
        self._held_lock.close()
        while not self._cancelled.is_set():
            if lock.acquire(blocking=False):
                self._held_lock.callback(lock.release)
                return
            self._cancelled.wait(_CANCELLATION_POLL_SECONDS)
        raise _LoadCancelled

    def _on_engine_build(self) -> None:
        self.state = LoaderState.BUILDING_ENGINE
        if self._parameters.backend == "auto":
            self._load_cpu_fallback()
        self._switch_lock(_BUILD_LOCK)

    def _load_cpu_fallback(self) -> None:
        cpu_parameters = replace(self._parameters, backend="openvino", precision="auto")
        # The engine build continues even if the fallback cannot be loaded.
        with contextlib.suppress(RasodError):
            self.detector = Detector.from_parameters(cpu_parameters)
