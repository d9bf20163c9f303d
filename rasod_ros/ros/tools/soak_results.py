"""The measurements and pass criteria of a soak test. Times are seconds from its start."""

import itertools
import statistics
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field

from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.sensors.camera_monitor import STATE_KEY, CameraState
from rasod_ros.sensors.status import DiagnosticLevel, Status

_MISALIGNMENT_STATES = ("corrected", "misaligned")
_MAX_STALL_SECONDS = 1.0
_MAX_MEMORY_GROWTH_FRACTION = 0.05
_MIN_OUTPUT_FRACTION = 0.85
# Frames sent this soon after the start of a fault do not count toward the output fraction.
_GRACE_PERIOD_SECONDS = 1.0


@dataclass(frozen=True)
class FaultEpisode:
    """An interval in which one fault is injected into `affected_cameras`."""

    fault_name: str
    affected_cameras: tuple[Camera, ...]
    expected_state: CameraState | None
    """None unless the fault makes its cameras unusable."""
    start_seconds: float
    end_seconds: float
    statuses: Mapping[str, Status]
    """The node's diagnostics at `end_seconds`."""
    is_misaligned: bool = False
    """Whether a camera was moved, which the `alignment` status must report."""

    @property
    def is_total_outage(self) -> bool:
        """Whether both cameras are unusable, so that no output is expected."""
        return self.expected_state is not None and self.affected_cameras == CAMERAS

    @property
    def is_diagnosed_correctly(self) -> bool:
        """Whether the unusable cameras report `expected_state`, and no other reports a failure."""
        if (
            self.is_misaligned
            and self.statuses["alignment"].values.get(STATE_KEY) not in _MISALIGNMENT_STATES
        ):
            return False
        return all(map(self._has_expected_status, CAMERAS))

    def _has_expected_status(self, camera: Camera) -> bool:
        status = self.statuses[camera]
        # A node that is not processing frames reports no state.
        state = CameraState(status.values.get(STATE_KEY, CameraState.WAITING))
        if self.expected_state is not None and camera in self.affected_cameras:
            return status.level != DiagnosticLevel.OK and state == self.expected_state
        return status.level != DiagnosticLevel.ERROR and state != CameraState.FROZEN


@dataclass(frozen=True)
class SoakTestReport:
    """A printable `summary`, and one message per violated criterion in `failures`."""

    summary: str
    failures: list[str]


@dataclass
class SoakTestResults:
    """The measurements of one soak test, in chronological order."""

    warmup_episode_count: int
    """Episodes excluded from the memory check, in which queues and shared memory first fill."""
    episodes: list[FaultEpisode] = field(default_factory=list)
    input_times_seconds: list[float] = field(default_factory=list)
    output_times_seconds: list[float] = field(default_factory=list)
    private_memory_bytes: list[int] = field(default_factory=list)
    """The node's private memory after each episode."""

    def build_report(self) -> SoakTestReport:
        """Evaluate every pass criterion. Requires at least one episode."""
        lines, failures = [f"{'Fault':<14}{'Times':>6}{'Answered':>10}{'Diagnosed':>13}"], []
        for fault_name in sorted({episode.fault_name for episode in self.episodes}):
            episodes = [episode for episode in self.episodes if episode.fault_name == fault_name]
            output_fraction = self._compute_output_fraction(episodes)
            correct_count = sum(episode.is_diagnosed_correctly for episode in episodes)
            lines.append(
                f"{fault_name:<14}{len(episodes):>6}{output_fraction:>10.1%}{correct_count:>13}"
            )
            if output_fraction < _MIN_OUTPUT_FRACTION:
                failures.append(
                    f"under '{fault_name}', {output_fraction:.0%} of frames were answered"
                )
            if correct_count < len(episodes):
                failures.append(f"under '{fault_name}', a camera's status was incorrect")
        stall_seconds = self._compute_max_stall_seconds()
        if stall_seconds > _MAX_STALL_SECONDS:
            failures.append(f"output stalled for {stall_seconds:.1f} s")
        memory_summary = "not evaluated: the run ended during the warm-up"
        if samples := self.private_memory_bytes[self.warmup_episode_count :]:
            window_length = len(samples) // 10 + 1
            initial_bytes = statistics.median(samples[:window_length])
            final_bytes = statistics.median(samples[-window_length:])
            memory_summary = (
                f"{initial_bytes / 1e6:.0f} MB private after the warm-up, "
                f"{final_bytes / 1e6:.0f} MB at the end"
            )
            if final_bytes > initial_bytes * (1 + _MAX_MEMORY_GROWTH_FRACTION):
                failures.append(f"memory grew by {final_bytes / initial_bytes - 1:.0%}")
        lines += [
            f"Frames   {len(self.input_times_seconds)} sent and {len(self.output_times_seconds)} "
            f"answered in {self.episodes[-1].end_seconds / 60:.1f} min",
            f"Stall    {stall_seconds:.2f} s at most, while a camera was usable",
            f"Memory   {memory_summary}",
        ]
        return SoakTestReport("\n".join(lines), failures)

    def _compute_output_fraction(self, episodes: list[FaultEpisode]) -> float:
        input_count, output_count = (
            sum(
                bisect_left(times, episode.end_seconds)
                - bisect_left(times, episode.start_seconds + _GRACE_PERIOD_SECONDS)
                for episode in episodes
                if not episode.is_total_outage
            )
            for times in (self.input_times_seconds, self.output_times_seconds)
        )
        return min(output_count / input_count, 1.0) if input_count > 0 else 1.0

    def _compute_max_stall_seconds(self) -> float:
        end_seconds = self.episodes[-1].end_seconds
        outages = [episode for episode in self.episodes if episode.is_total_outage]
        outage_starts = [outage.start_seconds for outage in outages]
        outage_ends = {outage.end_seconds for outage in outages}
        output_times = [seconds for seconds in self.output_times_seconds if seconds < end_seconds]
        times = sorted([0.0, *outage_starts, *outage_ends, *output_times, end_seconds])
        return max(
            (end - start for start, end in itertools.pairwise(times) if end not in outage_ends),
            default=0.0,
        )
