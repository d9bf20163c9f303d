"""The outages of a rig's cameras during an offline run, and the node's warnings."""

from collections.abc import Callable, Collection
from enum import Enum
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rasod_ros.data.source import Source
from rasod_ros.imaging.types import Camera
from rasod_ros.sensors.frames import FramePair
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.sensors.synchronizer import StampFaultType

# Interval between reads of the full statuses. Outages are checked at every rig update.
_STATUS_INTERVAL_SECONDS = 0.1

StatusCallback = Callable[[float, dict[str, Status]], None]
"""Receives the rig's time in seconds and its statuses by name."""


class OutageType(Enum):
    """The camera's condition during an outage. The values appear in JSON and in reports."""

    LOST = "lost"
    FROZEN = "frozen"
    UNRELIABLE = "unreliable"


class Outage(
    msgspec.Struct,
    frozen=True,
    rename={"outage_type": "kind", "start_seconds": "start", "end_seconds": "end"},
):
    """An interval in which a camera was unusable. Times are relative to the source's start."""

    camera: Camera
    outage_type: OutageType
    start_seconds: float
    end_seconds: float
    cause: str


class _ThresholdCrossing(NamedTuple):
    is_below_threshold: bool
    time_seconds: float


class HealthHistory:
    """Records the outages of the cameras of `source` while `rig` processes it.

    `on_statuses`, if not None, receives the rig's statuses up to ten times per rig second.

    Attributes:
        start_seconds: The rig's time at the start of the selection.
        now_seconds: The rig's time at the last update.
    """

    def __init__(self, rig: CameraRig, source: Source, on_statuses: StatusCallback | None) -> None:
        self.start_seconds = self.now_seconds = source.start_time
        self._rig, self._on_statuses = rig, on_statuses
        self._cameras, self._origin_seconds = source.cameras, source.origin_time
        self._next_status_seconds = source.start_time
        self._closed_outages: list[Outage] = []
        self._open_outages: dict[tuple[Camera, OutageType], Outage] = {}
        self._last_crossings: dict[Camera, _ThresholdCrossing] = {}
        self._warnings: dict[Camera | StampFaultType, str] = {}

    def update_availability(self, now_seconds: float) -> None:
        """Open or close the LOST and FROZEN outages at the rig's time `now_seconds`.

        An outage starts at the last valid frame, not at the time of its detection.
        """
        self.now_seconds = now_seconds
        for camera in self._cameras:
            monitor = self._rig.monitors[camera]
            last_frame, is_lost = monitor.last_frame, monitor.is_timed_out(now_seconds)
            last_arrival_seconds = last_frame.arrival_seconds if last_frame else self.start_seconds
            for outage_type, is_active, start_seconds in (
                (OutageType.LOST, is_lost, last_arrival_seconds),
                (OutageType.FROZEN, monitor.is_frozen and not is_lost, monitor.last_change_seconds),
            ):
                if is_active:
                    cause = monitor.get_health_state(now_seconds).message
                    self._open_outage(camera, outage_type, start_seconds, cause)
                else:
                    self._close_outage(camera, outage_type, now_seconds)
        if now_seconds >= self._next_status_seconds:
            self._next_status_seconds = now_seconds + _STATUS_INTERVAL_SECONDS
            self._poll_statuses()

    def update_reliability(self, pair: FramePair) -> None:
        """Open or close the UNRELIABLE outages, after the pipeline has processed `pair`.

        Such an outage starts and ends where the reliability crossed `reliability_warn`.
        """
        for camera in self._cameras:
            monitor = self._rig.monitors[camera].reliability_monitor
            has_frame = getattr(pair, camera) is not None
            is_below_threshold = (
                has_frame and (monitor.reliability or 0) < self._rig.parameters.reliability_warn
            )
            crossing = self._last_crossings.get(camera)
            if crossing is None or crossing.is_below_threshold != is_below_threshold:
                crossing = _ThresholdCrossing(is_below_threshold, pair.time_seconds)
                self._last_crossings[camera] = crossing
            if has_frame and (cause := monitor.degradation_label):
                self._open_outage(camera, OutageType.UNRELIABLE, crossing.time_seconds, cause)
            else:
                self._close_outage(camera, OutageType.UNRELIABLE, crossing.time_seconds)

    def get_outages(self, removed_cameras: Collection[Camera] = ()) -> list[Outage]:
        """Return the outages by start time. Those still open end at `now_seconds`.

        Each of `removed_cameras` gets a single LOST outage over the whole run.
        """
        start_seconds, end_seconds = self.get_time_range()
        outages = self._closed_outages + [
            replace(outage, end_seconds=end_seconds) for outage in self._open_outages.values()
        ]
        outages = [outage for outage in outages if outage.camera not in removed_cameras]
        outages += [
            Outage(camera, OutageType.LOST, start_seconds, end_seconds, "removed by --degrade")
            for camera in removed_cameras
        ]
        return sorted(outages, key=lambda outage: (outage.start_seconds, outage.camera))

    def get_time_range(self) -> tuple[float, float]:
        """Return the start and end of the run so far, in seconds from the source's start."""
        return self._get_source_time(self.start_seconds), self._get_source_time(self.now_seconds)

    def get_warnings(self) -> list[str]:
        """Return the latest warning for each camera with rejected frames, and each stamp fault."""
        self._poll_statuses()
        return list(self._warnings.values())

    def _open_outage(
        self, camera: Camera, outage_type: OutageType, start_seconds: float, cause: str
    ) -> None:
        outage = Outage(camera, outage_type, self._get_source_time(start_seconds), 0.0, cause)
        self._open_outages.setdefault((camera, outage_type), outage)

    def _close_outage(self, camera: Camera, outage_type: OutageType, end_seconds: float) -> None:
        if outage := self._open_outages.pop((camera, outage_type), None):
            closed_outage = replace(outage, end_seconds=self._get_source_time(end_seconds))
            self._closed_outages.append(closed_outage)

    def _poll_statuses(self) -> None:
        statuses = self._rig.get_statuses(self.now_seconds)
        if self._on_statuses:
            self._on_statuses(self.now_seconds, statuses)
        for camera in self._cameras:
            monitor = self._rig.monitors[camera]
            if monitor.rejected_count:
                self._warnings[camera] = (
                    f"{monitor.rejected_count} {camera} frame(s) refused: "
                    f"{monitor.last_rejection_reason}"
                )
        has_sync_warning = statuses["sync"].level == DiagnosticLevel.WARN
        if has_sync_warning and (stamp_fault := self._rig.get_stamp_fault()):
            self._warnings[stamp_fault.fault_type] = stamp_fault.message

    def _get_source_time(self, rig_seconds: float) -> float:
        return round(max(rig_seconds - self._origin_seconds, 0.0), 3)
