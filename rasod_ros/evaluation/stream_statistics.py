"""Statistics over a stream of frames, in memory that is independent of its length."""

import math
from collections import Counter
from collections.abc import Mapping

import cv2

from rasod_ros.imaging.types import Image
from rasod_ros.utils.percentiles import compute_percentile

_MAX_TIMELINE_POINTS = 600
_PERCENTILES = {"p50": 50, "p95": 95, "max": 100}


class DurationHistogram:
    """Counts durations, rounded to three significant digits and at most 0.01 ms resolution."""

    def __init__(self) -> None:
        self._counts_by_ms: Counter[float] = Counter()

    def add_duration(self, duration_seconds: float) -> None:
        """Count one sample of `duration_seconds`."""
        self._counts_by_ms[float(f"{round(duration_seconds * 1e3, 2):.3g}")] += 1

    def compute_percentiles_ms(self) -> dict[str, float]:
        """Return `p50`, `p95` and `max` in milliseconds; empty if there are no samples."""
        if not self._counts_by_ms:
            return {}
        return {
            name: compute_percentile(self._counts_by_ms, percent)
            for name, percent in _PERCENTILES.items()
        }


class FlickerMeter:
    """Measures the mean absolute difference between consecutive saliency maps."""

    def __init__(self) -> None:
        self._previous_map: Image | None = None
        self._difference_sum = 0.0
        self._difference_count = 0

    def add_map(self, saliency: Image) -> None:
        """Compare the float map `saliency` with the previous one, if their shapes are equal."""
        if self._previous_map is not None and self._previous_map.shape == saliency.shape:
            l1_distance = cv2.norm(saliency, self._previous_map, cv2.NORM_L1)
            self._difference_sum += l1_distance / saliency.size
            self._difference_count += 1
        self._previous_map = saliency

    def compute_mean(self) -> float | None:
        """Return the mean difference per pixel, or None if no two maps were compared."""
        return self._difference_sum / self._difference_count if self._difference_count else None


class Timeline:
    """A time series downsampled to 600 points. Each bin keeps its minimum, to show brief drops."""

    def __init__(self) -> None:
        self._bin_width_seconds = 1e-3
        self._minima: dict[int, tuple[float, float]] = {}
        """(value, seconds) by bin index."""

    def add_point(self, time_seconds: float, value: float) -> None:
        """Add `value` at `time_seconds`, doubling the bin width if there are too many bins."""
        bin_index = math.floor(time_seconds / self._bin_width_seconds)
        self._update_minimum(bin_index, (value, time_seconds))
        while len(self._minima) > _MAX_TIMELINE_POINTS:
            previous_minima, self._minima = self._minima, {}
            self._bin_width_seconds *= 2
            for bin_index, minimum in previous_minima.items():
                self._update_minimum(bin_index // 2, minimum)

    def get_points(self) -> list[tuple[float, float]]:
        """Return the (seconds, value) of each bin's minimum, in time order."""
        return sorted((time_seconds, value) for value, time_seconds in self._minima.values())

    def _update_minimum(self, bin_index: int, candidate: tuple[float, float]) -> None:
        self._minima[bin_index] = min(candidate, self._minima.get(bin_index, candidate))


def compute_rates_hz(frame_counts: Mapping[str, int], duration_seconds: float) -> dict[str, float]:
    """Return the rate of each stream in `frame_counts`; empty unless `duration_seconds` > 0.

    `duration_seconds` is the time from the first frame to the last.
    """
    if duration_seconds <= 0:
        return {}
    return {name: max(count - 1, 0) / duration_seconds for name, count in frame_counts.items()}
