"""The registration check: from windows of frames to the state of the cameras' alignment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import cv2

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.types import Image, Matrix
from rasod_ros.registration.samples import FrameSample, compute_edge_density
from rasod_ros.registration.tracker import DECISIVE_SIGNIFICANCE, HomographyTracker
from rasod_ros.registration.window import FrameWindow
from rasod_ros.registration.wiring import WiringFault, find_wiring_fault

# As tolerance ratios: a correction ends below the first, and the estimate is replaced above the
# second, because each replacement rebuilds the remap tables.
_RELEASE_RATIO, _UPDATE_RATIO = 0.7, 0.1
# A weak match is less accurate, so it must exceed this tolerance ratio to start a correction.
_WEAK_MATCH_RATIO = 1.25
# Without any match, the views are known to differ after this many distinct, sharp frames in
# consecutive windows below this significance.
_MIN_UNMATCHED_FRAME_COUNT, _MAX_UNMATCHED_SIGNIFICANCE = 18, 3.0
# A sharp frame has this density of RGB edges above this gradient, which smoke and darkness lack,
# and this density of thermal edges.
_MIN_RGB_DENSITY, _MIN_RGB_GRADIENT, _MIN_THERMAL_DENSITY = 0.15, 4.0, 0.3
# Frames whose thumbnails have a higher correlation show the same scene.
_MAX_DISTINCT_CORRELATION = 0.8
_THUMBNAIL_SIZE = (32, 24)


class AlignmentState(Enum):
    """The outcome of the check. The values are published under the key `state`."""

    VERIFIED = "verified"
    UNVERIFIED = "unverified"
    CORRECTED = "corrected"
    MISALIGNED = "misaligned"


@dataclass(frozen=True)
class AlignmentAssessment:
    """What is known about the alignment at one time."""

    state: AlignmentState = AlignmentState.UNVERIFIED
    estimate: Alignment | None = None
    """The measured alignment, which is applied in the state CORRECTED; None if unknown."""
    error_pixels: float | None = None
    """The mean distance of the configured alignment from `estimate`, in RGB pixels."""
    orientation: str = ""
    """How thermal is mirrored or rotated relative to the configured alignment, if it is."""
    has_moved: bool = False
    """Whether an earlier, different alignment was measured."""
    wiring_fault: WiringFault | None = None
    is_matched: bool = False
    """Whether the last window confirmed `estimate`."""

    @property
    def correction(self) -> Alignment | None:
        """The alignment that replaces the configured one, if any."""
        return self.estimate if self.state is AlignmentState.CORRECTED else None


class AlignmentCheck:
    """Assesses the `configured` alignment. The result depends only on the sequence of windows.

    Args:
        configured: The content of the alignment file; None if the cameras should share one view.
        auto_align: Whether a measured misalignment is CORRECTED instead of MISALIGNED.
        is_continuous: Whether the frames are consecutive in time.
    """

    def __init__(
        self, configured: Alignment | None, *, auto_align: bool, is_continuous: bool
    ) -> None:
        self._configured, self._auto_align = configured, auto_align
        self._tracker = HomographyTracker(configured, is_continuous=is_continuous)
        self._assessment = AlignmentAssessment()
        self._unmatched_frame_count = 0
        self._last_thumbnail: Image | None = None

    def assess_window(
        self, samples: Sequence[FrameSample], raw_pairs: Sequence[tuple[Image, Image]]
    ) -> AlignmentAssessment:
        """Return the assessment after the next `samples`, whose decoded images are `raw_pairs`."""
        if wiring_fault := find_wiring_fault(samples, raw_pairs):
            return AlignmentAssessment(AlignmentState.MISALIGNED, wiring_fault=wiring_fault)
        # Without new evidence a correction or a known misalignment persists.
        self._assessment = replace(self._assessment, is_matched=False)
        if self._assessment.state is AlignmentState.VERIFIED:
            self._assessment = replace(self._assessment, state=AlignmentState.UNVERIFIED)
        if textured_samples := [sample for sample in samples if not sample.is_blank]:
            window = FrameWindow(textured_samples)
            matrix = self._tracker.update_estimate(window)
            if matrix is not None:
                self._assessment = replace(self._assess_estimate(window, matrix), is_matched=True)
            if self._tracker.significance >= _MAX_UNMATCHED_SIGNIFICANCE:
                self._unmatched_frame_count = 0
            else:
                self._unmatched_frame_count += sum(map(self._is_informative, textured_samples))
            if self._unmatched_frame_count >= _MIN_UNMATCHED_FRAME_COUNT:
                self._assessment = AlignmentAssessment(AlignmentState.MISALIGNED)
        return self._assessment

    def _assess_estimate(self, window: FrameWindow, matrix: Matrix) -> AlignmentAssessment:
        previous, configured = self._assessment, window.get_matrix(self._configured)
        estimate, has_moved = window.make_alignment(matrix), previous.has_moved
        if previous.estimate is not None:
            previous_matrix = window.get_matrix(previous.estimate)
            change_ratio = window.measure_displacement(matrix, previous_matrix).tolerance_ratio
            has_moved |= change_ratio > 1
            if change_ratio < _UPDATE_RATIO:
                estimate, matrix = previous.estimate, previous_matrix
        error = window.measure_displacement(matrix, configured)
        was_different = previous.estimate and previous.state in (
            AlignmentState.CORRECTED,
            AlignmentState.MISALIGNED,
        )
        is_weak = self._tracker.significance < DECISIVE_SIGNIFICANCE
        max_ratio = _RELEASE_RATIO if was_different else _WEAK_MATCH_RATIO if is_weak else 1
        if error.tolerance_ratio <= max_ratio:
            return AlignmentAssessment(AlignmentState.VERIFIED, estimate, error.mean_pixels)
        return AlignmentAssessment(
            AlignmentState.CORRECTED if self._auto_align else AlignmentState.MISALIGNED,
            estimate,
            error.mean_pixels,
            window.describe_orientation(matrix, configured),
            has_moved,
        )

    def _is_informative(self, sample: FrameSample) -> bool:
        """Return whether `sample` is sharp and differs from the last informative sample."""
        rgb = sample.images[0]
        if (
            sample.edge_densities[1] < _MIN_THERMAL_DENSITY
            or compute_edge_density(rgb, _MIN_RGB_GRADIENT) < _MIN_RGB_DENSITY
        ):
            return False
        thumbnail = cv2.resize(rgb, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        if self._last_thumbnail is not None:
            correlation = cv2.matchTemplate(thumbnail, self._last_thumbnail, cv2.TM_CCOEFF_NORMED)
            if correlation.item() > _MAX_DISTINCT_CORRELATION:
                return False
        self._last_thumbnail = thumbnail
        return True
