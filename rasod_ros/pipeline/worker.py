"""The inference thread. Only the latest pair is kept, which bounds latency and memory."""

import logging
import math
import threading
import time
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from rasod_ros.errors import RasodError
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import FramePair
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.utils.sliding_window import SlidingWindow

logger = logging.getLogger(__name__)

# A pair may be this early for the rate limit, to tolerate camera jitter.
_RATE_TOLERANCE_SECONDS = 0.02
# Minimum time for which a failure is reported.
_FAILURE_REPORT_SECONDS = 1.0
# A call that runs longer than this is reported as an error.
_INFERENCE_TIMEOUT_SECONDS = 10.0
_LATENCY_WINDOW_LENGTH = 300


class DropReason(Enum):
    """Why a pair was not processed. The values appear in the diagnostic keys."""

    SUPERSEDED = "superseded"
    TOO_OLD = "too old"
    RATE_LIMIT = "rate limit"


class BufferedPair(NamedTuple):
    """A pair and the time at which it entered the buffer."""

    pair: FramePair
    submit_seconds: float


class LatestPairBuffer:
    """A buffer of capacity one that applies `max_rate` and `max_age` of `parameters`.

    It is not thread-safe. All times are seconds on one monotonic clock.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.drop_counts = dict.fromkeys(DropReason, 0)
        self.pending: BufferedPair | None = None
        self._next_accept_seconds = 0.0

    def put_pair(self, pair: FramePair, now_seconds: float) -> None:
        """Replace the pending pair with `pair`, or drop `pair` if it exceeds `max_rate`."""
        if now_seconds < self.get_next_accept_seconds(now_seconds):
            self.drop_counts[DropReason.RATE_LIMIT] += 1
            return
        if rate_hz := self.parameters.max_rate:
            period_seconds = 1 / rate_hz
            if now_seconds - self._next_accept_seconds >= period_seconds:
                self._next_accept_seconds = now_seconds
            self._next_accept_seconds += period_seconds
        self.drop_counts[DropReason.SUPERSEDED] += self.pending is not None
        self.pending = BufferedPair(pair, now_seconds)

    def get_next_accept_seconds(self, now_seconds: float) -> float:
        """Return the time from which `max_rate` admits a pair, on the clock of `now_seconds`."""
        if not (rate_hz := self.parameters.max_rate):
            return -math.inf
        tolerance_seconds = min(_RATE_TOLERANCE_SECONDS, 0.25 / rate_hz)
        # `max_rate` may have increased since the last pair.
        self._next_accept_seconds = min(
            self._next_accept_seconds, now_seconds + 1 / rate_hz + tolerance_seconds
        )
        return self._next_accept_seconds - tolerance_seconds

    def pop_pair(self, now_seconds: float) -> BufferedPair | None:
        """Remove and return the pending pair; None if absent or over `max_age` at `now_seconds`."""
        buffered, self.pending = self.pending, None
        if buffered is not None and now_seconds - buffered.submit_seconds > self.parameters.max_age:
            self.drop_counts[DropReason.TOO_OLD] += 1
            return None
        return buffered


class _Failure(NamedTuple):
    time_seconds: float
    message: str


class InferenceWorker:
    """Calls `process_pair` on a dedicated thread, which starts on construction.

    An exception from `process_pair` is reported in the status, and the thread continues.
    """

    def __init__(self, parameters: Parameters, process_pair: Callable[[FramePair], None]) -> None:
        self._buffer = LatestPairBuffer(parameters)
        self._process_pair = process_pair
        self._condition = threading.Condition()
        self._stop_requested = False
        self._latencies_seconds = SlidingWindow(_LATENCY_WINDOW_LENGTH)
        self._success_count = self._failure_count = 0
        self._last_failure: _Failure | None = None
        self._last_call_failed = False
        self._call_start_seconds: float | None = None
        self._thread = threading.Thread(target=self._run_loop, name="inference", daemon=True)
        self._thread.start()

    def submit(self, pair: FramePair) -> None:
        """Buffer `pair` without waiting for inference. It replaces any pending pair."""
        with self._condition:
            self._buffer.put_pair(pair, time.monotonic())
            self._condition.notify()

    def count_drop(self, reason: DropReason) -> None:
        """Count a pair that the caller dropped for `reason` instead of submitting it."""
        with self._condition:
            self._buffer.drop_counts[reason] += 1

    def get_next_accept_seconds(self) -> float:
        """Return the monotonic time from which `max_rate` admits a pair."""
        with self._condition:
            return self._buffer.get_next_accept_seconds(time.monotonic())

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply `max_rate` and `max_age` of `parameters` to subsequent pairs."""
        with self._condition:
            self._buffer.parameters = parameters

    def stop(self, timeout_seconds: float) -> None:
        """End the thread, waiting at most `timeout_seconds` for a call in progress."""
        with self._condition:
            self._stop_requested = True
            self._condition.notify()
        self._thread.join(timeout_seconds)

    def get_status(self) -> Status:
        """Return the counters and latencies, at level ERROR after a failed or blocked call."""
        with self._condition:
            error_message = self._describe_error(time.monotonic())
            values = self._get_status_values()
        if error_message:
            return Status(DiagnosticLevel.ERROR, error_message, values)
        return Status(DiagnosticLevel.OK, "running", values)

    def _get_status_values(self) -> dict[str, object]:
        drop_counts = self._buffer.drop_counts
        values: dict[str, object] = {
            "answered": self._success_count,
            "failed": self._failure_count,
            "dropped": sum(drop_counts.values()),
        }
        for reason, count in drop_counts.items():
            values[f"dropped, {reason.value}"] = count
        for percent in (50, 95, 99):
            latency_seconds = self._latencies_seconds.compute_percentile(percent)
            values[f"latency p{percent} ms"] = round(latency_seconds * 1e3, 1)
        return values

    def _describe_error(self, now_seconds: float) -> str:
        failure, start_seconds = self._last_failure, self._call_start_seconds
        if failure and (
            self._last_call_failed or now_seconds - failure.time_seconds < _FAILURE_REPORT_SECONDS
        ):
            return f"inference failed: {failure.message}"
        if start_seconds is not None and now_seconds - start_seconds > _INFERENCE_TIMEOUT_SECONDS:
            return "the backend does not return; restart the node"
        return ""

    def _run_loop(self) -> None:
        while True:
            with self._condition:
                self._call_start_seconds = None
                self._condition.wait_for(lambda: self._stop_requested or self._buffer.pending)
                if self._stop_requested:
                    return
                self._call_start_seconds = time.monotonic()
                buffered = self._buffer.pop_pair(self._call_start_seconds)
            if buffered is not None:
                self._process_buffered_pair(buffered)

    def _process_buffered_pair(self, buffered: BufferedPair) -> None:
        try:
            self._process_pair(buffered.pair)
        # Each backend raises its own exception types, and none may terminate the thread.
        except Exception as error:
            message = str(error) if isinstance(error, RasodError) else repr(error)
            logger.debug("inference failed", exc_info=True)
            with self._condition:
                self._failure_count += 1
                self._last_failure = _Failure(time.monotonic(), message)
                self._last_call_failed = True
        else:
            with self._condition:
                self._success_count += 1
                self._last_call_failed = False
                self._latencies_seconds.append(time.monotonic() - buffered.submit_seconds)
