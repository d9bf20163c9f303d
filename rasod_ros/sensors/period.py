"""Estimation of a camera's frame period, and the timeout that follows from it."""

from rasod_ros.utils.sliding_window import SlidingWindow

# A low-rate camera times out only after this many of its frame periods.
TIMEOUT_PERIODS = 2.5
# With fewer intervals, one long interval at startup would determine the median.
_MIN_INTERVAL_COUNT = 3


class FramePeriodEstimator:
    """Estimates the frame period from the last `window_length` intervals between frames."""

    def __init__(self, window_length: int = 9) -> None:
        self._intervals_seconds = SlidingWindow(window_length)

    def add_interval(self, interval_seconds: float) -> None:
        """Record `interval_seconds` as the time between the last two frames."""
        self._intervals_seconds.append(interval_seconds)

    @property
    def period_seconds(self) -> float:
        """The median interval, which ignores dropped frames; 0.0 before the first interval."""
        return self._intervals_seconds.compute_median()

    @property
    def rate_hz(self) -> float:
        """The mean frame rate, which dropped frames lower; 0.0 before the first interval."""
        mean_interval_seconds = self._intervals_seconds.compute_mean()
        return 1 / mean_interval_seconds if mean_interval_seconds else 0.0

    def compute_timeout(self, min_timeout_seconds: float) -> float:
        """Return `TIMEOUT_PERIODS` periods in seconds, but at least `min_timeout_seconds`."""
        if len(self._intervals_seconds) < _MIN_INTERVAL_COUNT:
            return min_timeout_seconds
        return max(min_timeout_seconds, TIMEOUT_PERIODS * self.period_seconds)
