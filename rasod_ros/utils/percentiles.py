"""The percentile definition that every reported latency and skew uses."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate


def compute_percentile(values: Iterable[float] | Mapping[float, int], percent: float) -> float:
    """Return the nearest-rank percentile of `values`, or 0.0 if there are none.

    Args:
        values: The samples, or a histogram that maps each value to its count.
        percent: From 0 (the minimum) to 100 (the maximum).
    """
    histogram = Counter(values)
    if not histogram:
        return 0.0
    sorted_values = sorted(histogram)
    cumulative_counts = list(accumulate(histogram[value] for value in sorted_values))
    rank = percent * cumulative_counts[-1] / 100
    return float(sorted_values[bisect_left(cumulative_counts, rank)])
