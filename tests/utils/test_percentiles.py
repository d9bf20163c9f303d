import pytest

from rasod_ros.utils.percentiles import compute_percentile


@pytest.mark.parametrize(("percent", "expected"), [(0, 1), (50, 10), (95, 19), (99, 20), (100, 20)])
def test_percentile_is_nearest_rank(percent, expected):
    assert compute_percentile(range(20, 0, -1), percent) == expected


def test_histogram_counts_weight_the_values():
    assert [compute_percentile({9.0: 5, 1.0: 95}, percent) for percent in (95, 96)] == [1.0, 9.0]


def test_percentile_of_no_samples_is_zero():
    assert compute_percentile([], 50) == 0.0
