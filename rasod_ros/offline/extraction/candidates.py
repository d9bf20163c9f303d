"""The first pass of `rasod extract`: the frames of a source that are fit for training."""

import logging
from dataclasses import dataclass, replace

from tqdm import tqdm

from rasod_ros.data.source import Source
from rasod_ros.errors import SourceError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.types import Camera, get_image_size
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.extraction.selection import FrameScores, score_frame
from rasod_ros.offline.frame_sampling import has_live_cameras
from rasod_ros.offline.runner import OfflineRunner, ProcessedFrame
from rasod_ros.registration.check import AlignmentState
from rasod_ros.registration.result import compute_mean_displacement

logger = logging.getLogger(__name__)

# The alignment check detects a change within this time, or this many frames of a sparse source.
_DETECTION_SECONDS, _DETECTION_FRAME_COUNT = 6.0, 12
# A correction has changed if it moves thermal by this fraction of the RGB width.
_MIN_CHANGE_FRACTION = 0.012


@dataclass(frozen=True)
class Candidate:
    """A frame of `source`, without its images."""

    source: Source
    stem: str
    time_seconds: float
    camera_models: CameraModels
    """The cameras to undistort."""
    alignment: Alignment | None
    scores: FrameScores
    unreliable_cameras: tuple[Camera, ...]


def find_candidates(source: Source, detector_pool: DetectorPool) -> list[Candidate]:
    """Return the frames in which every camera of `source` is live and aligned.

    Raises:
        SourceError: There is none.
    """
    runner = OfflineRunner(source, detector_pool)
    collector = _CandidateCollector(source, detector_pool)
    for frame in tqdm(runner, desc=source.name, total=len(source), leave=False, disable=None):
        collector.add_frame(frame)
    candidates = collector.candidates
    warnings = runner.get_warnings()
    if not candidates:
        reason = warnings[0] if warnings else "`rasod eval` lists the outages"
        raise SourceError(f"{source.name} has no frame with live, aligned cameras: {reason}")
    for warning in warnings:
        logger.warning("%s: %s", source.name, warning)
    return candidates


class _CandidateCollector:
    """Collects candidates, and revises those that preceded the detection of a misalignment."""

    def __init__(self, source: Source, detector_pool: DetectorPool) -> None:
        self.candidates: list[Candidate] = []
        self._source, self._detector_pool = source, detector_pool
        self._is_measured = False
        # The number of leading candidates that a later measurement has confirmed.
        self._confirmed_count = 0
        self._last_state = AlignmentState.UNVERIFIED
        self._last_alignment: Alignment | None = None

    def add_frame(self, frame: ProcessedFrame) -> None:
        """Add the next `frame` to `candidates`, if its cameras are live and aligned."""
        state, result = frame.output.alignment_status.state, frame.output.result
        if state is AlignmentState.MISALIGNED:
            if self._last_state is not state:
                self._discard_unconfirmed()
            self._last_state, self._is_measured = AlignmentState.MISALIGNED, True
            return
        if not has_live_cameras(frame, self._source):
            return
        if self._source.is_continuous and self.candidates and self._has_alignment_changed(frame):
            if self._is_measured:
                self._discard_unconfirmed()
            else:
                self.candidates = [
                    replace(candidate, alignment=result.alignment) for candidate in self.candidates
                ]
        assert isinstance(state, AlignmentState)
        self._last_state, self._last_alignment = state, result.alignment
        parameters = self._detector_pool.parameters
        self.candidates.append(
            Candidate(
                self._source,
                frame.pending_frame.stem,
                frame.pending_frame.time_seconds,
                frame.camera_models if parameters.undistort else CameraModels(),
                result.alignment,
                score_frame(frame.preview, self._detector_pool.detector),
                tuple(
                    camera
                    for camera in self._source.cameras
                    if getattr(result.reliability, camera) < parameters.reliability_warn
                ),
            )
        )
        if state is not AlignmentState.UNVERIFIED:
            self._is_measured, self._confirmed_count = True, len(self.candidates)

    def _has_alignment_changed(self, frame: ProcessedFrame) -> bool:
        result, thermal_frame = frame.output.result, frame.output.pair.thermal
        if result.alignment == self._last_alignment or thermal_frame is None:
            return False
        thermal_size = get_image_size(thermal_frame.image)
        current, previous = (
            alignment.get_matrix(result.size, thermal_size)
            if alignment
            else make_scaling_matrix(thermal_size, result.size)
            for alignment in (result.alignment, self._last_alignment)
        )
        distance = compute_mean_displacement(current, previous, thermal_size, result.size)
        return distance > _MIN_CHANGE_FRACTION * result.size[0]

    def _discard_unconfirmed(self) -> None:
        """Remove the candidates since the last measurement, and those within its latency."""
        candidates = self.candidates[: self._confirmed_count]
        if candidates and self._source.is_continuous:
            end_seconds = candidates[-1].time_seconds - _DETECTION_SECONDS
            candidates = [
                candidate
                for candidate in candidates[:-_DETECTION_FRAME_COUNT]
                if candidate.time_seconds < end_seconds
            ]
        self.candidates, self._confirmed_count = candidates, len(candidates)
