"""The registration check of an offline run."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rasod_ros.data.source import PendingFrame, Source
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.alignment_monitor import AlignmentMonitor, AlignmentReport
from rasod_ros.registration.check import AlignmentState
from rasod_ros.sensors.status import DiagnosticLevel

# The limits of a block of independent frames, which is buffered until it has been checked.
_MAX_BLOCK_LENGTH, _MAX_BLOCK_BYTES = 24, 256 * 2**20


class CheckedFrame(NamedTuple):
    """A frame with the geometry that applies to it."""

    pending_frame: PendingFrame
    camera_models: CameraModels
    """Captured when the pair is formed, because the rig advances during inference."""
    alignment_report: AlignmentReport


class SourceAlignment:
    """Checks one pass over `source`, deterministically.

    A bag or a video is checked as by the node, so a correction applies from its detection on.
    Independent images are checked in blocks, and a correction applies to the entire block.
    """

    def __init__(self, source: Source, parameters: Parameters) -> None:
        self.monitor = AlignmentMonitor(parameters, is_continuous=source.is_continuous)
        self._source = source
        self._frame_counts: Counter[AlignmentState] = Counter()
        self._warnings_by_state: dict[AlignmentState, str] = {}

    def check_frames(self, frames: Iterable[PendingFrame]) -> Iterator[CheckedFrame]:
        """Yield each of `frames` with its alignment report."""
        if self._source.is_continuous:
            for frame in frames:
                camera_models = frame.rig.camera_models
                report = self.monitor.add_pair(frame.pair, camera_models)
                yield self._record_frame(CheckedFrame(frame, camera_models, report))
            return
        for block in self._iter_blocks(frames):
            pairs = [(frame.pair, frame.rig.camera_models) for frame in block]
            report = self.monitor.assess_pairs(pairs)
            for frame in block:
                yield self._record_frame(CheckedFrame(frame, frame.rig.camera_models, report))

    def get_warnings(self) -> list[str]:
        """Return the last message of each state that had a correction or a warning."""
        frame_count = self._frame_counts.total()
        return [
            f"alignment in {self._frame_counts[state]} of {frame_count} frames is {message}"
            for state, message in self._warnings_by_state.items()
        ]

    def _record_frame(self, frame: CheckedFrame) -> CheckedFrame:
        assessment, status = frame.alignment_report
        self._frame_counts[assessment.state] += 1
        if assessment.correction or status.level != DiagnosticLevel.OK:
            self._warnings_by_state[assessment.state] = status.message
        elif assessment.estimate:
            # A measurement supersedes a warning that only the frame sizes caused.
            self._warnings_by_state.pop(AlignmentState.UNVERIFIED, None)
        return frame

    def _iter_blocks(self, frames: Iterable[PendingFrame]) -> Iterator[list[PendingFrame]]:
        """Yield blocks of nearly equal length, so that the last has as much evidence as any."""
        frame_count = max(len(self._source), 1)
        block_length = math.ceil(frame_count / math.ceil(frame_count / _MAX_BLOCK_LENGTH))
        block: list[PendingFrame] = []
        byte_count = 0
        for frame in frames:
            block.append(frame)
            camera_frames = filter(None, (frame.pair.rgb, frame.pair.thermal))
            byte_count += sum(camera_frame.image.nbytes for camera_frame in camera_frames)
            if len(block) == block_length or byte_count > _MAX_BLOCK_BYTES:
                yield block
                block, byte_count = [], 0
        if block:
            yield block
