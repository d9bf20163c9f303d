"""One pass of the frame pipeline over a source, without dropping frames."""

import copy
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from rasod_ros.data.conditions import Condition
from rasod_ros.data.source import PendingFrame, Source
from rasod_ros.errors import SourceError
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.health_history import HealthHistory, StatusCallback
from rasod_ros.offline.source_alignment import CheckedFrame, SourceAlignment
from rasod_ros.pipeline.frame_pipeline import FrameOutput, FramePipeline
from rasod_ros.runtime.result import Result
from rasod_ros.sensors.depth_buffer import MAX_DEPTH_OFFSET_SECONDS
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.tracking.results import TrackingResult
from rasod_ros.utils.concurrency import map_bounded

_PREVIEW_LONG_SIDE_PIXELS = 256
# The rig runs this many pairs ahead of the results. It is constant, so that runs are reproducible.
_MAX_PENDING_FRAMES = 3
_CLEAN_CONDITION = Condition()


@dataclass(frozen=True)
class ProcessedFrame:
    """A frame of a source, with everything that the pipeline computed for it."""

    pending_frame: PendingFrame
    """The input, after fault injection."""
    output: FrameOutput
    tracking: TrackingResult
    camera_models: CameraModels
    preview: Result
    """The same result with maps of 256 pixels on the long side, which are cheap to compute."""
    inference_seconds: float


class OfflineRunner:
    """A single-use iterable of the `ProcessedFrame`s of a source, in order.

    `health_history` and `get_warnings` are complete after the iteration.

    Args:
        source: The frames to process.
        detector_pool: The model and the node parameters.
        condition: The faults to inject.
        on_statuses: Receives the rig's statuses periodically, on the iterating thread.

    Raises:
        SourceError: `condition` cannot be applied to `source`; or, during iteration, `source` has
            no usable frame.
    """

    def __init__(
        self,
        source: Source,
        detector_pool: DetectorPool,
        condition: Condition = _CLEAN_CONDITION,
        on_statuses: StatusCallback | None = None,
    ) -> None:
        reason = condition.find_incompatibility(source.cameras, is_continuous=source.is_continuous)
        if reason:
            raise SourceError(f"cannot apply {condition.name} to {source.name}: {reason}")
        self.source, self.detector_pool, self.condition = source, detector_pool, condition
        self.rig = source.create_rig(detector_pool.parameters)
        self.health_history = HealthHistory(self.rig, source, self._report_statuses)
        self._alignment = SourceAlignment(source, detector_pool.parameters)
        self._on_statuses = on_statuses
        self._input_warnings: dict[str, None] = {}

    def __iter__(self) -> Generator[ProcessedFrame, None, None]:
        self.detector_pool.reserve_instances(len(self.source))
        pipeline, frame_count = FramePipeline(self.rig), 0
        depth_messages = self.source.iter_depth_messages()
        next_depth = next(depth_messages, None)
        with ThreadPoolExecutor(_MAX_PENDING_FRAMES) as executor:
            jobs = self._alignment.check_frames(self._iter_pending_frames())
            completed_jobs = map_bounded(executor, self._run_job, jobs, _MAX_PENDING_FRAMES)
            for (pending_frame, camera_models, report), result, inference_seconds in completed_jobs:
                if pending_frame.rig is not pipeline.rig:
                    pipeline = FramePipeline(pending_frame.rig)
                depth_end_seconds = pending_frame.pair.time_seconds + MAX_DEPTH_OFFSET_SECONDS
                while next_depth and next_depth[0] <= depth_end_seconds * NANOSECONDS_PER_SECOND:
                    pipeline.depth_buffer.add_message(next_depth[1])
                    next_depth = next(depth_messages, None)
                preview = _make_preview(result)
                output = pipeline.update_camera_health(pending_frame.pair, result, report.status)
                self.health_history.update_reliability(pending_frame.pair)
                tracking = output.tracking
                depth_status = pipeline.depth_buffer.get_status()
                if depth_status and depth_status.level != DiagnosticLevel.OK:
                    self._input_warnings[depth_status.message] = None
                frame_count += 1
                yield ProcessedFrame(
                    pending_frame, output, tracking, camera_models, preview, inference_seconds
                )
        if not frame_count:
            reasons = [*self.source.unrecovered_errors, *self.get_warnings()]
            reason = reasons[0] if reasons else "the cameras sent none in the selected time range"
            raise SourceError(f"{self.source.name} has no frame that can be used: {reason}")

    def get_warnings(self) -> list[str]:
        """Return the warnings about alignment, undistortion, depth, stamps and rejected frames."""
        warnings = self._alignment.get_warnings()
        warnings += self._input_warnings
        if self.source.has_timestamps:
            warnings += self.health_history.get_warnings()
        return warnings

    def _iter_pending_frames(self) -> Iterator[PendingFrame]:
        removed_cameras = self.condition.removed_cameras
        for pending_frame in self.source.iter_frame_pairs(
            self.rig,
            should_drop=self.condition.drops_frame,
            on_rig_update=self.health_history.update_availability,
        ):
            for camera in self.source.cameras:
                if fault := pending_frame.rig.get_camera_info_fault(camera):
                    self._input_warnings[fault] = None
            rgb, thermal = (
                frame if frame and frame.camera not in removed_cameras else None
                for frame in (pending_frame.pair.rgb, pending_frame.pair.thermal)
            )
            if rgb or thermal:
                pair = replace(pending_frame.pair, rgb=rgb, thermal=thermal)
                yield replace(pending_frame, pair=pair)

    def _run_job(self, job: CheckedFrame) -> tuple[CheckedFrame, Result, float]:
        frame = job.pending_frame
        pair = self.condition.apply_faults(frame.pair, frame.stem, frame.time_seconds)
        degraded_job = job._replace(pending_frame=replace(frame, pair=pair))
        return degraded_job, *self.detector_pool.run_inference(
            pair, job.camera_models, job.alignment_report.assessment
        )

    def _report_statuses(self, now_seconds: float, statuses: dict[str, Status]) -> None:
        if self._on_statuses:
            alignment_status = self._alignment.monitor.get_report().status
            self._on_statuses(now_seconds, statuses | {"alignment": alignment_status})


def _make_preview(result: Result) -> Result:
    """Return a downscaled copy of `result`, which must not have cached any map yet."""
    preview, scale = copy.copy(result), _PREVIEW_LONG_SIDE_PIXELS / max(result.size)
    preview.size = max(round(result.size[0] * scale), 1), max(round(result.size[1] * scale), 1)
    return preview
