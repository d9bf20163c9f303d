"""Tracking of the thermal-to-RGB homography over consecutive windows of frames."""

import statistics
from collections import deque
from dataclasses import dataclass, replace

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.types import Matrix
from rasod_ros.registration.refine import CHANCE_SIGNIFICANCE, MIN_SIGNIFICANCE, TileCorrelations
from rasod_ros.registration.window import FrameWindow

DECISIVE_SIGNIFICANCE = 14.0
"""The significance of a match that neither chance nor a partial overlap of edges reaches."""

# A decisive match that is this far from the previous alignment applies without confirmation.
_DECISIVE_TOLERANCE_RATIO = 2.0
# A new match needs this significance, and a multiple of that of every different match.
_MIN_CANDIDATE_SIGNIFICANCE = 8.0
_WEAK_MATCH_MARGIN, _DECISIVE_MATCH_MARGIN = 1.5, 1.25
# The weight of earlier windows in the pooled correlations.
_POOL_DECAY = 0.8
# The tiles are correlated at a new homography once the fit has moved by this tolerance ratio.
_MAX_DRIFT_RATIO = 0.5
# A repeating pattern still matches after a shift, but less. A search therefore starts if the
# significance drops below its recent median by both this fraction and this many median deviations.
_MAX_DROP_FRACTION, _MAX_DROP_DEVIATIONS = 0.25, 5
_HISTORY_LENGTH = 9
# The number of windows between searches doubles up to this limit, which bounds the CPU
# load in a scene without shared edges.
_MAX_SEARCH_INTERVAL = 40
# Mirrored and rotated orientations are searched in one of this many failed searches.
_REORIENTED_SEARCH_PERIOD = 4


@dataclass(frozen=True)
class _HomographyTrack:
    """Correlations near one homography, pooled over the windows in which it matched."""

    correlations: TileCorrelations
    anchor: Alignment
    """`correlations.homography`, in a form that is valid at any frame size."""


class HomographyTracker:
    """Estimates the alignment from successive windows, starting at the `configured` one.

    A cheap correlation at the last match is the normal case. A search runs only if it fails. With
    `is_continuous`, the next window must confirm a different alignment, unless it is decisive.

    Attributes:
        significance: That of the tracked homography in the last window.
    """

    def __init__(self, configured: Alignment | None, *, is_continuous: bool) -> None:
        self.significance = 0.0
        self._configured, self._is_continuous = configured, is_continuous
        self._confirmed = configured
        self._track: _HomographyTrack | None = None
        self._has_matched = False
        self._significance_history: deque[float] = deque(maxlen=_HISTORY_LENGTH)
        self._search_interval, self._windows_until_search, self._failure_count = 1, 0, 0

    def update_estimate(self, window: FrameWindow) -> Matrix | None:
        """Return the confirmed matrix of `window`, or None if the evidence is insufficient."""
        self._windows_until_search -= 1
        matrix = self._follow_track(window)
        if matrix is None:
            matrix = self._acquire_track(window)
        if matrix is not None:
            self._confirmed, self._has_matched = window.make_alignment(matrix), True
            self._search_interval = max(self._search_interval - 1, 1)
            self._windows_until_search = min(self._windows_until_search, self._search_interval)
        return matrix

    def _follow_track(self, window: FrameWindow) -> Matrix | None:
        track = self._track
        anchor = window.get_matrix(track.anchor if track else self._confirmed)
        correlations = window.correlate_tiles(anchor)
        self.significance = correlations.compute_significance()
        if self._needs_search(self.significance):
            if self._windows_until_search <= 0:
                return None
        else:
            self._significance_history.append(self.significance)
        # A weak match of an untracked alignment may be partial, as at the center of a zoom.
        if self.significance < (CHANCE_SIGNIFICANCE if track else MIN_SIGNIFICANCE):
            return None
        if (
            track
            and track.anchor.rgb_size == window.sizes[0]
            and (track.correlations.grid_size == correlations.grid_size)
        ):
            pooled_scores = correlations.scores + _POOL_DECAY * track.correlations.scores
            correlations = replace(correlations, scores=pooled_scores)
        matrix = correlations.fit_homography()
        if window.measure_displacement(matrix, anchor).tolerance_ratio > _MAX_DRIFT_RATIO:
            return None
        self._track = _HomographyTrack(
            correlations, track.anchor if track else window.make_alignment(anchor)
        )
        return matrix

    def _acquire_track(self, window: FrameWindow) -> Matrix | None:
        confirmed = window.get_matrix(self._confirmed)
        may_search = self._windows_until_search <= 0
        if not may_search and self.significance < CHANCE_SIGNIFICANCE:
            return None
        matches = window.refine_matrices([confirmed])
        best = _select_match(window, matches)
        is_unchanged = (
            best is not None
            and best.compute_significance() >= MIN_SIGNIFICANCE
            and not self._needs_search(self.significance)
            and window.measure_displacement(best.homography, confirmed).tolerance_ratio <= 1
        )
        if may_search and not is_unchanged:
            best = self._search_match(window, matches)
        if best is None:
            self._track = None
            return None
        self._track = _HomographyTrack(best, window.make_alignment(best.homography))
        self.significance = best.compute_significance()
        ratio = window.measure_displacement(best.homography, confirmed).tolerance_ratio
        if self._is_continuous:
            is_decisive = (
                self.significance >= DECISIVE_SIGNIFICANCE and ratio > _DECISIVE_TOLERANCE_RATIO
            )
        else:
            is_decisive = self.significance >= MIN_SIGNIFICANCE
        return best.homography if is_decisive or ratio <= 1 else None

    def _needs_search(self, significance: float) -> bool:
        """Return whether a better match than one of `significance` is likely to exist."""
        if not (history := self._significance_history):
            return significance < DECISIVE_SIGNIFICANCE
        median = statistics.median_high(history)
        deviation = statistics.median_low(abs(value - median) for value in history)
        max_drop = max(_MAX_DROP_FRACTION * median, _MAX_DROP_DEVIATIONS * deviation)
        return significance < median - max_drop

    def _search_match(
        self, window: FrameWindow, matches: list[TileCorrelations]
    ) -> TileCorrelations | None:
        """Return the unambiguous best of `matches` and the search results, or None."""
        matrices = window.search_upright_matrices()
        if self._has_matched:
            matrices.append(window.get_matrix(self._configured))
        matches = matches + window.refine_matrices(matrices)
        best = _select_match(window, matches)
        is_weak = best is None or best.compute_significance() < MIN_SIGNIFICANCE
        should_reorient = self._failure_count % _REORIENTED_SEARCH_PERIOD == 0
        if is_weak and should_reorient and not self._has_matched:
            matches += window.refine_matrices(window.search_reoriented_matrices())
            best = _select_match(window, matches)
        self._windows_until_search = self._search_interval
        self._search_interval = min(2 * self._search_interval, _MAX_SEARCH_INTERVAL)
        self._failure_count += is_weak
        self._significance_history.append(
            best.compute_significance() if best else self.significance
        )
        return best


def _select_match(window: FrameWindow, matches: list[TileCorrelations]) -> TileCorrelations | None:
    """Return the most significant of `matches`, or None if it is weak or ambiguous."""
    best = max(matches, key=TileCorrelations.compute_significance, default=None)
    if best is None or best.compute_significance() < _MIN_CANDIDATE_SIGNIFICANCE:
        return None
    is_decisive = best.compute_significance() >= DECISIVE_SIGNIFICANCE
    margin = _DECISIVE_MATCH_MARGIN if is_decisive else _WEAK_MATCH_MARGIN
    is_ambiguous = any(
        margin * match.compute_significance() > best.compute_significance()
        and window.measure_displacement(best.homography, match.homography).tolerance_ratio > 2
        for match in matches
    )
    return None if is_ambiguous else best
