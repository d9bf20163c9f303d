"""Statistics over the most recent samples of a measurement."""

import statistics
from collections import deque

from rasod_ros.utils.percentiles import compute_percentile


class SlidingWindow:
    """The last `max_length` samples of a measurement."""

    def __init__(self, max_length: int) -> None:
        self._samples: deque[float] = deque(maxlen=max_length)

    def __len__(self) -> int:
        return len(self._samples)

    def append(self, sample: float) -> None:
        """Add `sample`, and drop the oldest one if the window is full."""
        self._samples.append(sample)

    def clear(self) -> None:
        """Remove all samples."""
        self._samples.clear()

    def compute_median(self) -> float:
        """Return the median, or 0.0 if the window is empty."""
        return statistics.median(self._samples) if self._samples else 0.0

    def compute_mean(self) -> float:
        """Return the arithmetic mean, or 0.0 if the window is empty."""
        return statistics.fmean(self._samples) if self._samples else 0.0

    def compute_percentile(self, percent: float) -> float:
        """Return the nearest-rank percentile for `percent` in [0, 100], or 0.0 if empty."""
        return compute_percentile(self._samples, percent)
