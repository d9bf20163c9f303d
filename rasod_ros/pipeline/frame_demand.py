"""The decision, for a live stream, of which frames are decoded and which pairs are inferred."""

import math
import time
from collections import deque
from collections.abc import Callable

from rasod_ros.pipeline.worker import DropReason, InferenceWorker
from rasod_ros.sensors.frames import FramePair

# Without a subscriber, one inference in this interval keeps the diagnostics current.
_IDLE_INTERVAL_SECONDS = 1.0
_PAIRING_TIME_WINDOW_LENGTH = 30
_PAIRING_JITTER_SECONDS = 0.005


class FrameDemand:
    """Submits to `worker` the pairs that are needed, and predicts whether a frame will be.

    `is_idle` returns whether only the diagnostics use the results. Not thread-safe.
    """

    def __init__(
        self,
        worker: InferenceWorker,
        is_idle: Callable[[], bool],
        get_time_seconds: Callable[[], float] = time.monotonic,
    ) -> None:
        self.idle_skip_count = 0
        """The number of pairs that were not submitted because no output had a subscriber."""
        self._worker, self._is_idle, self._get_time_seconds = worker, is_idle, get_time_seconds
        self._next_idle_seconds = -math.inf
        self._was_idle = False
        self._pairing_times_seconds = deque([0.0], maxlen=_PAIRING_TIME_WINDOW_LENGTH)

    def needs_pixels(self) -> bool:
        """Return whether a frame that arrives now may be part of a pair that is inferred."""
        accept_seconds = self._worker.get_next_accept_seconds()
        if self._is_idle():
            accept_seconds = max(accept_seconds, self._next_idle_seconds)
        # The first frame of a pair waits for the second.
        lead_seconds = max(self._pairing_times_seconds) + _PAIRING_JITTER_SECONDS
        return self._get_time_seconds() + lead_seconds >= accept_seconds

    def submit_pair(self, pair: FramePair) -> None:
        """Pass `pair` to the worker, unless it is not needed or a frame was not decoded."""
        frames = [frame for frame in (pair.rgb, pair.thermal) if frame is not None]
        first_arrival_seconds = min(frame.arrival_seconds for frame in frames)
        self._pairing_times_seconds.append(max(pair.time_seconds - first_arrival_seconds, 0.0))
        is_decoded, now_seconds = (
            all(frame.is_decoded for frame in frames),
            self._get_time_seconds(),
        )
        is_idle = self._is_idle()
        if is_decoded and (not is_idle or now_seconds >= self._next_idle_seconds):
            self._next_idle_seconds = now_seconds + _IDLE_INTERVAL_SECONDS
            self._worker.submit(pair)
        elif is_idle or self._was_idle:
            self.idle_skip_count += 1
        else:
            self._worker.count_drop(DropReason.RATE_LIMIT)
        self._was_idle = is_idle
