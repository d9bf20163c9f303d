"""SVG geometry of the report's timeline charts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rasod_ros.evaluation.results import Evaluation, TrackHistory
from rasod_ros.offline.health_history import Outage

# SVG user units.
CHART_WIDTH, CHART_HEIGHT = 1000, 100
_MIN_BAND_WIDTH = 1.5
_CHART_TITLES = {
    "rgb": "RGB reliability",
    "thermal": "Thermal reliability",
    "s_measure": "S-measure",
}


@dataclass(frozen=True)
class Band:
    """The rectangle that marks a time interval, in SVG user units."""

    left: float
    width: float
    css_class: str
    tooltip: str


@dataclass(frozen=True)
class Chart:
    """One quantity in [0, 1] over time, in a box of `CHART_WIDTH` by `CHART_HEIGHT`."""

    name: str
    title: str
    paths: list[str]
    """SVG path data, one element per model."""
    bands: list[Band]
    ticks: list[tuple[float, str]]
    """The x coordinate and label of each tick."""


@dataclass(frozen=True)
class TrackChart:
    """The tracks of one run over time, in a box that is `CHART_WIDTH` wide."""

    rows: dict[str, list[Band]]
    """By label. The first row shows every target, and each other row one track."""
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class _TimeAxis:
    start_seconds: float
    end_seconds: float

    def compute_chart_x(self, time_seconds: float) -> float:
        duration_seconds = self.end_seconds - self.start_seconds
        return round(CHART_WIDTH * (time_seconds - self.start_seconds) / duration_seconds, 1)

    def make_band(
        self, start_seconds: float, end_seconds: float, css_class: str, label: str
    ) -> Band:
        left, right = self.compute_chart_x(start_seconds), self.compute_chart_x(end_seconds)
        width = max(round(right - left, 1), _MIN_BAND_WIDTH)
        return Band(left, width, css_class, f"{start_seconds:.2f} to {end_seconds:.2f} s: {label}")

    def compute_ticks(self) -> list[tuple[float, str]]:
        """Return ticks at 1, 2 or 5 times a power of ten, with at most ten intervals."""
        duration_seconds = self.end_seconds - self.start_seconds
        magnitude = 10 ** math.floor(math.log10(duration_seconds / 10))
        step_seconds = next(
            magnitude * factor
            for factor in (1, 2, 5, 10, 20)
            if duration_seconds / (magnitude * factor) <= 10
        )
        first_index = math.ceil(self.start_seconds / step_seconds)
        last_index = math.floor(self.end_seconds / step_seconds)
        return [
            (self.compute_chart_x(index * step_seconds), f"{index * step_seconds:g} s")
            for index in range(first_index, last_index + 1)
        ]


def build_charts(evaluation: Evaluation) -> list[Chart]:
    """Return a chart for each timeline of `evaluation`; none if its time range is empty."""
    axis = _TimeAxis(*evaluation.time_range_seconds)
    if axis.end_seconds <= axis.start_seconds:
        return []
    outages = dict.fromkeys(
        outage for result in evaluation.results for outage in result.outages or ()
    )
    return [
        Chart(
            name,
            title,
            [_format_path(timelines.get(name, ()), axis) for timelines in evaluation.timelines],
            [_build_band(outage, axis) for outage in outages if outage.camera == name],
            axis.compute_ticks(),
        )
        for name, title in _CHART_TITLES.items()
        if name in evaluation.timelines[0]
    ]


def build_track_chart(
    history: TrackHistory, time_range_seconds: tuple[float, float]
) -> TrackChart | None:
    """Return the chart of `history`; None if it has no track or the time range is empty."""
    axis = _TimeAxis(*time_range_seconds)
    if not history.tracks or axis.end_seconds <= axis.start_seconds:
        return None
    rows: dict[str, list[Band]] = {"target": []}
    for track in history.tracks:
        label = f"#{track.track_id}"
        rows[label] = [axis.make_band(track.start_seconds, track.end_seconds, "track", label)]
    for index, interval in enumerate(history.target_intervals):
        label, css_class = f"#{interval.track_id}", f"target{index % 2}"
        band = axis.make_band(interval.start_seconds, interval.end_seconds, css_class, label)
        rows["target"].append(band)
        rows.get(label, []).append(band)
    return TrackChart(rows, axis.compute_ticks())


def _format_path(points: Sequence[tuple[float, float]], axis: _TimeAxis) -> str:
    """Return path data that is interrupted where output was missing. An isolated point is a dot."""
    intervals = sorted(
        end_point[0] - start_point[0] for start_point, end_point in pairwise(points)
    ) or [0.0]
    max_interval_seconds = max(4 * intervals[len(intervals) // 2], 0.5)
    previous_seconds, commands = -math.inf, []
    for time_seconds, value in points:
        position = f"{axis.compute_chart_x(time_seconds)} {CHART_HEIGHT * (1 - value):.1f}"
        starts_segment = time_seconds - previous_seconds > max_interval_seconds
        commands.append(f"M{position}h0" if starts_segment else f"L{position}")
        previous_seconds = time_seconds
    return "".join(commands)


def _build_band(outage: Outage, axis: _TimeAxis) -> Band:
    type_name = outage.outage_type.value
    label = f"{type_name}, {outage.cause}"
    return axis.make_band(outage.start_seconds, outage.end_seconds, type_name, label)
