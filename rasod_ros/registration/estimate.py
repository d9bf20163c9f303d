"""Automatic registration from image edges, with rejection of unreliable results."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rasod_ros.imaging.types import Matrix
from rasod_ros.registration.edges import ImagePyramidSequence
from rasod_ros.registration.refine import (
    CHANCE_SIGNIFICANCE,
    FINE_RESOLUTION,
    MIN_SIGNIFICANCE,
    TileCorrelations,
    refine_homography,
)
from rasod_ros.registration.result import (
    RegistrationError,
    RegistrationResult,
    compute_mean_displacement,
    is_plausible_homography,
)
from rasod_ros.registration.samples import SampledFrames
from rasod_ros.registration.search import HomographyCandidate, search_homographies

_CANDIDATE_COUNT = 6
_MAX_SEARCH_FRAME_COUNT = 24
# A distinct candidate with this fraction of the best significance makes the result ambiguous.
_AMBIGUITY_RATIO = 0.8
# As fractions of the RGB width: the displacement of a distinct candidate, and the limit on the
# bootstrap uncertainty.
_MIN_DISTINCT_DISPLACEMENT, _MAX_UNCERTAINTY = 0.04, 0.008

_FIX_HINT = "record a lit scene with warm and cold outlines while turning the rig, or use --points"


def estimate_homography(frames: SampledFrames) -> RegistrationResult:
    """Estimate the full-resolution homography that aligns the edges in `frames`.

    Raises:
        RegistrationError: The best match is insignificant, ambiguous or too uncertain.
    """
    rgb, thermal = ImagePyramidSequence(frames.rgb), ImagePyramidSequence(frames.thermal)
    best_candidate, *alternatives = _rank_candidates(rgb, thermal)
    correlations = refine_homography(rgb, thermal, best_candidate.matrix, (FINE_RESOLUTION,))
    matrix, significance = correlations.homography, correlations.compute_significance()
    if significance < MIN_SIGNIFICANCE or not is_plausible_homography(matrix, thermal.size):
        raise RegistrationError(
            f"the edges in {len(rgb)} frame(s) match little better than by chance (significance "
            f"{significance:.1f}, minimum {MIN_SIGNIFICANCE:.0f}); check that both cameras view "
            f"the same scene at the same time, neither rotated nor mirrored, then {_FIX_HINT}"
        )

    def compute_relative_displacement(other_matrix: Matrix) -> float:
        """Return the distance from `matrix` to `other_matrix`, over the RGB width."""
        return compute_mean_displacement(matrix, other_matrix, thermal.size, rgb.size) / rgb.size[0]

    competing_candidates = chain(
        (other for other in alternatives if other.score > _AMBIGUITY_RATIO * best_candidate.score),
        _iter_segment_conflicts(rgb, thermal, matrix),
    )
    if any(
        compute_relative_displacement(candidate.matrix) > _MIN_DISTINCT_DISPLACEMENT
        for candidate in competing_candidates
    ):
        raise RegistrationError(
            "two different alignments match, as when the scene repeats or one camera was moved; "
            f"select a time range with --start and --end, or {_FIX_HINT}"
        )
    refits = correlations.bootstrap_homographies()
    uncertainty = float(np.mean([compute_relative_displacement(refit) for refit in refits]))
    uncertainty_px = uncertainty * frames.rgb_size[0]
    if uncertainty > _MAX_UNCERTAINTY:
        raise RegistrationError(
            f"the alignment is uncertain by {uncertainty_px:.0f} px, because the matching edges "
            f"cover too little of the view; {_FIX_HINT}"
        )
    quality_summary = (
        f"{len(rgb)} frame(s) match at a significance of {significance:.0f}; "
        f"refits scatter by {uncertainty_px:.1f} px"
    )
    return RegistrationResult(frames.scale_to_full_resolution(matrix), quality_summary)


def _rank_candidates(
    rgb: ImagePyramidSequence, thermal: ImagePyramidSequence
) -> list[HomographyCandidate]:
    """Search and refine on a subset of the frames; sort by descending significance."""
    rgb = rgb.subsample_frames(_MAX_SEARCH_FRAME_COUNT)
    thermal = thermal.subsample_frames(_MAX_SEARCH_FRAME_COUNT)
    refinements = (
        refine_homography(rgb, thermal, matrix)
        for matrix in search_homographies(rgb, thermal, _CANDIDATE_COUNT)
    )
    candidates = [
        HomographyCandidate(correlations.homography, correlations.compute_significance())
        for correlations in refinements
    ]
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _iter_segment_conflicts(
    rgb: ImagePyramidSequence, thermal: ImagePyramidSequence, matrix: Matrix
) -> Iterator[HomographyCandidate]:
    """Yield the significant match of the first or last third, where `matrix` does not fit it."""
    segment_length = len(rgb) // 3
    for segment in (slice(segment_length), slice(-segment_length, None)) if segment_length else ():
        sequences = rgb[segment], thermal[segment]
        correlations = TileCorrelations.from_sequences(*sequences, matrix, FINE_RESOLUTION)
        if correlations.compute_significance() < CHANCE_SIGNIFICANCE:
            best_candidate = _rank_candidates(*sequences)[0]
            if best_candidate.score >= MIN_SIGNIFICANCE:
                yield best_candidate
