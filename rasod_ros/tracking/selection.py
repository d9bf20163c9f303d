"""Ranking of tracks, and selection of one of them as the target."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rasod_ros.parameters import Parameters
from rasod_ros.tracking.track import Track

# Priority grows with the fourth root of the area up to this fraction of the frame.
_SATURATION_AREA = 0.03
# The factor for each side of the frame that a region touches. Background usually touches one.
_BORDER_FACTOR = 0.75
_BORDER_MARGIN = 0.01
# Priority decreases for a box that is wider than this, in fractions of the frame per fraction.
_MAX_ASPECT_RATIO = 1.0
# A region this many levels from the mean of the thermal image has twice the priority.
_THERMAL_CONTRAST_LEVELS = 64.0
# So has an object that moves by this many times its own size per second.
_SATURATION_SPEED = 0.6

# A challenger replaces the target after exceeding it by these margins for `_SWITCH_SECONDS`.
_PRIORITY_RATIO = 1.5
_TEMPERATURE_MARGIN_C = 1.0
_THERMAL_LEVEL_MARGIN = 10.0
_DISTANCE_RATIO = 1.15
_SWITCH_SECONDS = 1.0
# A target that is no longer a candidate is awaited for this long.
_TARGET_TIMEOUT_SECONDS = 0.5


class TargetCandidate(NamedTuple):
    """The properties of a reported track by which the target is selected. None is unknown."""

    track_id: int
    is_eligible: bool
    """Whether it is detected confidently, as a new target must be."""
    priority: float
    temperature_c: float | None
    """The latest known median, which may be from an earlier frame."""
    thermal_level: float | None
    distance_m: float | None
    is_visible: bool


def compute_priority(track: Track, mean_thermal_level: float) -> float:
    """Return how salient `track` is as a whole object, for `most_salient`.

    `mean_thermal_level` is the mean of the 8-bit thermal image, or NaN if there is none.
    """
    region, appearance = track.detection
    speed = abs(track.mean_velocity) / math.sqrt(track.box_filter.width * track.box_filter.height)
    left, top, right, bottom = region.edges
    border_count = sum(margin < _BORDER_MARGIN for margin in (left, top, 1 - right, 1 - bottom))
    contrast = abs(appearance[-1] - mean_thermal_level) / _THERMAL_CONTRAST_LEVELS
    return (
        region.score**3
        * min(region.area / _SATURATION_AREA, _SATURATION_AREA / region.area * 5, 1) ** 0.25
        * _BORDER_FACTOR**border_count
        * math.sqrt(min(_MAX_ASPECT_RATIO * (bottom - top) / (right - left), 1))
        * (1 + min(speed / _SATURATION_SPEED, 1) ** 2)
        * (2 if math.isnan(contrast) else 1 + min(contrast, 1))
    )


class TargetSelector:
    """Selects the target of each frame of one stream, with hysteresis in time."""

    def __init__(self) -> None:
        self._target_id: int | None = None
        self._absent_seconds = self._outranked_seconds = 0.0
        self._settings: tuple[object, ...] = ()

    def select_target(
        self, candidates: Sequence[TargetCandidate], interval_seconds: float, parameters: Parameters
    ) -> tuple[int | None, str]:
        """Return the ID of the target among `candidates`, or None and any reason for that.

        `interval_seconds` is the time since the previous call. A change of a `target_*` value in
        `parameters` takes effect without hysteresis, except for the release of a lock.
        """
        limits_c = parameters.target_min_temperature_c, parameters.target_max_temperature_c
        if (settings := (parameters.target_selection, limits_c)) != self._settings:
            self._settings, self._target_id = settings, None
        is_locked = parameters.target_id >= 0
        if is_locked:
            self._target_id = parameters.target_id
            candidates = [
                candidate for candidate in candidates if candidate.track_id == self._target_id
            ]
            if not candidates:
                return None, f"target_id {self._target_id} is not in view"
        if parameters.has_temperature_range and candidates:
            is_unknown = all(candidate.temperature_c is None for candidate in candidates)
            candidates = [
                candidate
                for candidate in candidates
                if candidate.temperature_c is not None
                and limits_c[0] <= candidate.temperature_c <= limits_c[1]
            ]
            if is_unknown:
                return None, (
                    "a target temperature range is set, but no temperature is known; use raw "
                    "thermal and set thermal_kelvin_per_count"
                )
            if not candidates:
                self._absent_seconds += interval_seconds
                return None, "no object is within the target temperature range"
        return self._update_target(candidates, interval_seconds, parameters.target_selection), ""

    def _update_target(
        self, candidates: Sequence[TargetCandidate], interval_seconds: float, rule: str
    ) -> int | None:
        target = next(
            (candidate for candidate in candidates if candidate.track_id == self._target_id), None
        )
        self._absent_seconds = 0.0 if target else self._absent_seconds + interval_seconds
        if self._target_id is not None and 0 < self._absent_seconds <= _TARGET_TIMEOUT_SECONDS:
            return None
        eligible = [
            candidate for candidate in candidates if candidate is target or candidate.is_eligible
        ]
        scores = _compute_rank_scores(eligible, rule)
        if not scores and target is None:
            scores = _compute_rank_scores(eligible, "most_salient")
        best_id = max(scores, key=scores.__getitem__, default=None)
        if target is None:
            self._target_id, self._outranked_seconds = best_id, 0.0
        elif best_id is None or scores[best_id] <= scores[target.track_id] + 1:
            self._outranked_seconds = max(self._outranked_seconds - 2 * interval_seconds, 0)
        elif target.is_visible:
            self._outranked_seconds += interval_seconds
            if self._outranked_seconds >= _SWITCH_SECONDS:
                self._target_id, self._outranked_seconds = best_id, 0.0
        return self._target_id


def _compute_rank_scores(candidates: Sequence[TargetCandidate], rule: str) -> dict[int, float]:
    """Return the score of each track ID under `rule`, in units of the margin for a switch.

    It is empty if no candidate has the measurement that `rule` needs.
    """
    if rule == "nearest":
        scores = {
            candidate.track_id: -math.log(candidate.distance_m, _DISTANCE_RATIO)
            for candidate in candidates
            if candidate.distance_m is not None
        }
    elif rule == "warmest":
        scores = {
            candidate.track_id: candidate.temperature_c / _TEMPERATURE_MARGIN_C
            for candidate in candidates
            if candidate.temperature_c is not None
        } or {
            candidate.track_id: candidate.thermal_level / _THERMAL_LEVEL_MARGIN
            for candidate in candidates
            if candidate.thermal_level is not None
        }
    else:
        scores = {
            candidate.track_id: math.log(candidate.priority, _PRIORITY_RATIO)
            for candidate in candidates
        }
    return scores and {
        candidate.track_id: scores.get(candidate.track_id, -math.inf) for candidate in candidates
    }
