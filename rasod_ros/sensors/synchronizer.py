"""Pairing of two frame streams, tolerant of clock offsets, time jumps and a missing camera."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from rasod_ros.imaging.types import CAMERAS, Camera, Size, get_image_size, get_other_camera
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import (
    NANOSECONDS_PER_SECOND,
    CameraFrame,
    FramePair,
    Header,
    clamp_stamp_ns,
)
from rasod_ros.sensors.matching import QUEUE_SIZE, GreedyMatcher, Matcher
from rasod_ros.sensors.period import FramePeriodEstimator
from rasod_ros.sensors.stamp_offset import MAX_LATENCY_SECONDS, StampOffsetEstimator
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.utils.sliding_window import SlidingWindow

# Less than one period, so that synchronized cameras never pair with the previous frame.
_WINDOW_PERIODS = 0.75
_INITIAL_WINDOW_SECONDS, _MAX_WINDOW_SECONDS = 0.025, 0.1
_MAX_QUEUE_SIZE = 256
# A late camera is paired again when its latency is below this fraction of the limit.
_LATENCY_HYSTERESIS_FRACTION = 0.9
# A stamp that is repeated for this long is unusable.
_MAX_REPEATED_STAMP_SECONDS = 1.0


class StampFaultType(Enum):
    """The reason why the cameras' stamps are unsuitable for pairing."""

    ZERO_STAMPS = auto()
    CLOCK_OFFSET = auto()
    LATENCY = auto()
    OUTSIDE_WINDOW = auto()


@dataclass(frozen=True)
class StampFault:
    """A fault in the cameras' stamps, with a message that states the fix."""

    fault_type: StampFaultType
    message: str


@dataclass
class _StreamState:
    last_frame: CameraFrame | None = None
    frame_count: int = 0
    period_estimator: FramePeriodEstimator = field(default_factory=FramePeriodEstimator)
    wait_start_seconds: float | None = None
    """The arrival time of the first frame after the other camera's last frame."""
    unmatched_since_seconds: float | None = None
    """The arrival time of the first frame after the last match by stamp."""
    jumped_backward: bool = False
    """Whether the last frame's stamp is lower than its predecessor's."""
    emitted_sequence_number: int = 0
    """The highest sequence number in any emitted pair."""
    last_stamp_ns: int | None = None
    stamp_change_seconds: float = 0.0
    """The arrival time of the first frame with `last_stamp_ns`."""
    has_usable_stamps: bool = True
    """False while the stamps are zero or constant."""


class FrameSynchronizer:
    """Pairs frames by stamp, or by arrival time while the stamps are unusable.

    If one camera times out, the other's frames are emitted unpaired. Each `now_seconds` is a time
    on the clock of `CameraFrame.arrival_seconds`.

    Args:
        parameters: Supplies the window, the offset, its tolerance and the timeout.
        matcher_factory: Creates the stamp matcher, initially and after each time jump.
        is_live: Whether the outputs are needed in real time, so that `max_delay` applies.
    """

    def __init__(
        self,
        parameters: Parameters,
        matcher_factory: Callable[[], Matcher] = GreedyMatcher,
        *,
        is_live: bool = True,
    ) -> None:
        self.parameters = parameters
        self.offset_estimator = StampOffsetEstimator(parameters)
        self.late_camera: Camera | None = None
        """The camera that lags the other by too much to be paired."""
        self._is_live = is_live
        self._idle_since_seconds: float | None = None
        self._matcher_factory = matcher_factory
        self._streams = {camera: _StreamState() for camera in CAMERAS}
        self._skews_seconds = SlidingWindow(30)
        self._counts: Counter[str] = Counter()
        self._rgb_frame_id = ""
        self._rgb_size: Size | None = None
        self._pairing_by_arrival = False
        self._reset_matchers()

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply `parameters`. A change of `thermal_offset` discards the queued frames."""
        # Frames queued under the previous offset could evict those under the new one.
        if parameters.thermal_offset != self.parameters.thermal_offset:
            self._reset_matchers()
        self.parameters = self.offset_estimator.parameters = parameters

    def measure_delay(self, frame: CameraFrame) -> None:
        """Update the offset estimate and `late_camera`. Call it for `frame` before `add_frame`."""
        stream, estimator = self._streams[frame.camera], self.offset_estimator
        if frame.header.stamp_ns != stream.last_stamp_ns:
            stream.last_stamp_ns = frame.header.stamp_ns
            stream.stamp_change_seconds = frame.arrival_seconds
        repeat_seconds = frame.arrival_seconds - stream.stamp_change_seconds
        stream.has_usable_stamps = (
            frame.header.stamp_ns != 0 and repeat_seconds < _MAX_REPEATED_STAMP_SECONDS
        )
        if self._find_unstamped_cameras():
            self.late_camera = None
            return
        timeout_seconds = self._get_timeout_seconds(get_other_camera(frame.camera))
        estimator.add_frame(frame, timeout_seconds, is_late=self.late_camera == frame.camera)
        limit_seconds = self.parameters.max_delay if self._is_live else MAX_LATENCY_SECONDS
        if self.late_camera:
            limit_seconds *= _LATENCY_HYSTERESIS_FRACTION
        is_late = estimator.latency_seconds > limit_seconds
        self.late_camera = estimator.lagging_camera if is_late else None

    def add_frame(self, frame: CameraFrame) -> FramePair | None:
        """Queue `frame`, and return the pair that is ready, if any."""
        stream = self._streams[frame.camera]
        other_stream = self._streams[get_other_camera(frame.camera)]
        self._update_stream_state(frame, stream, other_stream)
        match = self._find_match(frame, stream, other_stream)
        if match is None:
            return self.poll_timeouts(frame.arrival_seconds)
        rgb, thermal = (frame, match) if frame.camera == "rgb" else (match, frame)
        if any(
            member.sequence_number <= self._streams[member.camera].emitted_sequence_number
            for member in (rgb, thermal)
        ):
            return None
        self._counts["pairs"] += 1
        skew_ns = abs(self._get_corrected_stamp_ns(rgb) - self._get_corrected_stamp_ns(thermal))
        self._skews_seconds.append(skew_ns / NANOSECONDS_PER_SECOND)
        return self._emit_pair(rgb, thermal, frame.arrival_seconds)

    def poll_timeouts(self, now_seconds: float) -> FramePair | None:
        """Emit a camera's pending frame unpaired if the other has timed out by `now_seconds`."""
        for camera, stream in self._streams.items():
            frame = stream.last_frame
            if frame is None or frame.sequence_number <= stream.emitted_sequence_number:
                continue
            if self._is_wait_expired(camera, now_seconds) or self._is_pairing_stalled(
                camera, now_seconds
            ):
                self._counts["single_camera"] += 1
                return self.emit_single_frame(frame, now_seconds)
        return None

    def emit_single_frame(self, frame: CameraFrame, now_seconds: float) -> FramePair:
        """Return a pair of only `frame` at `now_seconds`, with `thermal_offset` applied."""
        rgb, thermal = (frame, None) if frame.camera == "rgb" else (None, frame)
        return self._emit_pair(rgb, thermal, now_seconds)

    @staticmethod
    def make_presynchronized_pair(
        frames: Mapping[Camera, CameraFrame],
        header: Header,
        rgb_size: Size | None,
        now_seconds: float,
    ) -> FramePair:
        """Pair `frames` that their source has synchronized already, without any stamp correction.

        `header`, `rgb_size` and `now_seconds` become the pair's fields.
        """
        return FramePair(frames.get("rgb"), frames.get("thermal"), header, rgb_size, now_seconds)

    def mark_camera_unavailable(self, camera: Camera, now_seconds: float) -> None:
        """Expire the timeout for `camera` at `now_seconds`, so that the other does not wait."""
        other_stream = self._streams[get_other_camera(camera)]
        expired_seconds = now_seconds - 2 * self._get_timeout_seconds(camera)
        start_seconds = other_stream.wait_start_seconds
        if start_seconds is None or start_seconds > expired_seconds:
            other_stream.wait_start_seconds = expired_seconds

    def handle_clock_jump(self) -> None:
        """Discard the pending frames, whose arrival times refer to the previous clock."""
        for stream in self._streams.values():
            stream.wait_start_seconds = stream.last_frame = stream.last_stamp_ns = None
        self._idle_since_seconds = None
        self.offset_estimator.discard_frames()
        self._reset_matchers()

    def get_status(self) -> Status:
        """Return the `sync` status of `/diagnostics`."""
        pair_count = self._counts["pairs"]
        values = {
            "synchroniser": self.parameters.sync,
            "pairs": pair_count,
            "single-camera outputs": self._counts["single_camera"],
            **{
                f"unpaired {camera}": stream.frame_count - pair_count
                for camera, stream in self._streams.items()
            },
            "skew ms": round(self._skews_seconds.compute_mean() * 1e3, 1),
            "window ms": round(self._compute_window_ns(self.parameters.sync_window) / 1e6, 1),
            "offset s": round(self.offset_estimator.offset_seconds, 3),
            "time jumps": self._counts["time_jumps"],
        }
        if fault := self.get_stamp_fault():
            return Status(DiagnosticLevel.WARN, fault.message, values, state=fault.fault_type)
        if not self._has_frames_from_both_cameras():
            return Status(DiagnosticLevel.OK, "waiting for both cameras", values)
        if camera := self._find_single_active_camera():
            return Status(DiagnosticLevel.WARN, f"going on with {camera} alone", values)
        return Status(DiagnosticLevel.OK, "pairing by stamp", values)

    def get_stamp_fault(self) -> StampFault | None:
        """Return the current fault in the stamps; None if there is none or a camera is inactive."""
        if self.late_camera:
            return self._describe_latency("it is not used")
        if not self._has_frames_from_both_cameras() or self._find_single_active_camera():
            return None
        fallback_suffix = "; pairing by arrival meanwhile" if self._pairing_by_arrival else ""
        if unstamped_cameras := self._find_unstamped_cameras():
            is_zero = any(not self._streams[camera].last_stamp_ns for camera in unstamped_cameras)
            return StampFault(
                StampFaultType.ZERO_STAMPS,
                f"{' and '.join(unstamped_cameras)} stamps are {'zero' if is_zero else 'constant'}"
                f": have the driver set header.stamp{fallback_suffix}",
            )
        estimator = self.offset_estimator
        if estimator.is_clock_offset:
            offset_seconds = estimator.offset_seconds
            fix_hint = (
                f"; set thermal_offset to {-offset_seconds:.3f}" if estimator.is_steady else ""
            )
            return StampFault(
                StampFaultType.CLOCK_OFFSET,
                f"thermal stamps have an offset of {offset_seconds:+.3f} s from RGB's"
                f"{fix_hint}{fallback_suffix}",
            )
        if estimator.latency_seconds > self.parameters.offset_tolerance:
            return self._describe_latency("pairing by stamp")
        if self._pairing_by_arrival:
            return StampFault(
                StampFaultType.OUTSIDE_WINDOW,
                f"no stamps are within the window; raise sync_window{fallback_suffix}",
            )
        return None

    def _describe_latency(self, consequence: str) -> StampFault:
        camera = self.offset_estimator.lagging_camera
        return StampFault(
            StampFaultType.LATENCY,
            f"{camera} lags {get_other_camera(camera)} by "
            f"{self.offset_estimator.latency_seconds:.3f} s, from latency or a clock offset; "
            f"{consequence}",
        )

    def _has_frames_from_both_cameras(self) -> bool:
        return all(stream.last_frame is not None for stream in self._streams.values())

    def _find_single_active_camera(self) -> Camera | None:
        for camera, stream in self._streams.items():
            frame = stream.last_frame
            if frame is not None and self._is_wait_expired(camera, frame.arrival_seconds):
                return camera
        return None

    def _find_unstamped_cameras(self) -> list[Camera]:
        return [camera for camera, stream in self._streams.items() if not stream.has_usable_stamps]

    def _is_wait_expired(self, camera: Camera, now_seconds: float) -> bool:
        """Return whether `camera` has waited for the other camera's full timeout."""
        start_seconds = self._streams[camera].wait_start_seconds
        if start_seconds is None:
            return False
        return now_seconds - start_seconds >= self._get_timeout_seconds(get_other_camera(camera))

    def _update_stream_state(
        self, frame: CameraFrame, stream: _StreamState, other_stream: _StreamState
    ) -> None:
        """Update the period, the offset estimate and the timers for a new `frame`."""
        now_seconds, previous_frame = frame.arrival_seconds, stream.last_frame
        stamp_delta_ns = 0
        if previous_frame is not None:
            stamp_delta_ns = frame.header.stamp_ns - previous_frame.header.stamp_ns
            stream.period_estimator.add_interval(
                stamp_delta_ns / NANOSECONDS_PER_SECOND
                if stamp_delta_ns > 0
                else now_seconds - previous_frame.arrival_seconds
            )
        stream.frame_count += 1
        stream.last_frame, stream.jumped_backward = frame, stamp_delta_ns < 0
        if stream.jumped_backward:
            self._handle_stamp_jump(other_stream)
        if frame.camera == "rgb":
            self._rgb_frame_id, self._rgb_size = frame.header.frame_id, get_image_size(frame.image)
        if self._idle_since_seconds is None:
            self._idle_since_seconds = now_seconds
        if stream.wait_start_seconds is None:
            stream.wait_start_seconds = now_seconds
        # A camera that resumes after a timeout gets a full timeout to match by stamp again.
        has_resumed = self._is_wait_expired(get_other_camera(frame.camera), now_seconds)
        if stream.unmatched_since_seconds is None or has_resumed:
            stream.unmatched_since_seconds = now_seconds
        other_stream.wait_start_seconds = None

    def _handle_stamp_jump(self, other_stream: _StreamState) -> None:
        """Reset the matchers, and requeue the other camera's frame if it jumped first."""
        self._reset_matchers()
        pending = other_stream.last_frame
        if not other_stream.jumped_backward:
            self._counts["time_jumps"] += 1
        elif pending is not None and pending.sequence_number > other_stream.emitted_sequence_number:
            self._stamp_matcher.match_frame(pending, self._get_corrected_stamp_ns(pending), 1)

    def _find_match(
        self, frame: CameraFrame, stream: _StreamState, other_stream: _StreamState
    ) -> CameraFrame | None:
        """Return the other camera's frame for `frame`, and select stamp or arrival pairing."""
        estimator = self.offset_estimator
        arrival_ns = round(frame.arrival_seconds * NANOSECONDS_PER_SECOND)
        arrival_window_ns = self._compute_window_ns(0)
        arrival_match = self._arrival_matcher.match_frame(frame, arrival_ns, arrival_window_ns)
        has_stamps, stamp_ns = (
            not self._find_unstamped_cameras(),
            self._get_corrected_stamp_ns(frame),
        )
        stamp_match = None
        if has_stamps:
            window_ns = self._compute_window_ns(self.parameters.sync_window)
            self._stamp_matcher.queue_size = self._compute_queue_size()
            stamp_match = self._stamp_matcher.match_frame(frame, stamp_ns, window_ns)
        if not has_stamps or estimator.is_clock_offset:
            self._pairing_by_arrival = True
            return arrival_match
        if stamp_match is not None:
            self._pairing_by_arrival = False
            stream.unmatched_since_seconds = other_stream.unmatched_since_seconds = None
            stream.wait_start_seconds = None
            return stamp_match
        # With true stamps, arrival times are a substitute only if `sync_window` is too narrow.
        timeout_seconds = max(map(self._get_timeout_seconds, CAMERAS))
        self._pairing_by_arrival = (
            estimator.has_estimate
            and not estimator.residual_seconds
            and all(
                start_seconds is not None
                and frame.arrival_seconds - start_seconds >= timeout_seconds
                for start_seconds in (
                    stream.unmatched_since_seconds,
                    other_stream.unmatched_since_seconds,
                )
            )
        )
        if not self._pairing_by_arrival or arrival_match is None:
            return None
        skew_ns = abs(stamp_ns - self._get_corrected_stamp_ns(arrival_match))
        max_skew_ns = arrival_window_ns + estimator.negligible_seconds * NANOSECONDS_PER_SECOND
        return arrival_match if skew_ns <= max_skew_ns else None

    def _compute_queue_size(self) -> int:
        """Return a size that holds the leading camera's frames until their partners arrive."""
        estimator = self.offset_estimator
        leading_stream = self._streams[get_other_camera(estimator.lagging_camera)]
        period_seconds = leading_stream.period_estimator.period_seconds
        if self.late_camera or not period_seconds:
            return QUEUE_SIZE
        return min(QUEUE_SIZE + round(estimator.latency_seconds / period_seconds), _MAX_QUEUE_SIZE)

    def _is_pairing_stalled(self, camera: Camera, now_seconds: float) -> bool:
        """Return whether `camera` leads, and no pair has formed although both cameras deliver."""
        estimator = self.offset_estimator
        if self._idle_since_seconds is None or camera == estimator.lagging_camera:
            return False
        timeout_seconds = 2 * max(map(self._get_timeout_seconds, CAMERAS))
        return now_seconds - self._idle_since_seconds >= timeout_seconds + estimator.latency_seconds

    def _emit_pair(
        self, rgb: CameraFrame | None, thermal: CameraFrame | None, now_seconds: float
    ) -> FramePair:
        self._idle_since_seconds = None
        for frame in filter(None, (rgb, thermal)):
            stream = self._streams[frame.camera]
            stream.emitted_sequence_number = max(
                stream.emitted_sequence_number, frame.sequence_number
            )
        if rgb is not None:
            return FramePair(rgb, thermal, rgb.header, get_image_size(rgb.image), now_seconds)
        assert thermal is not None
        stamp_ns, frame_id = self._get_corrected_stamp_ns(thermal), thermal.header.frame_id
        if self._rgb_size is not None:
            frame_id = self._rgb_frame_id
            if thermal.header.stamp_ns and self.offset_estimator.is_clock_offset:
                residual_ns = round(self.offset_estimator.residual_seconds * NANOSECONDS_PER_SECOND)
                stamp_ns = clamp_stamp_ns(stamp_ns - residual_ns)
        return FramePair(None, thermal, Header(stamp_ns, frame_id), self._rgb_size, now_seconds)

    def _reset_matchers(self) -> None:
        self._stamp_matcher = self._matcher_factory()
        # The nearest frame by arrival time is always the latest one.
        self._arrival_matcher = GreedyMatcher(queue_size=1)
        if not self._pairing_by_arrival:
            for stream in self._streams.values():
                stream.unmatched_since_seconds = None

    def _get_corrected_stamp_ns(self, frame: CameraFrame) -> int:
        """Return the stamp of `frame`, plus `thermal_offset` if it is a nonzero thermal stamp."""
        if frame.camera == "rgb" or not frame.header.stamp_ns:
            return frame.header.stamp_ns
        offset_ns = round(self.parameters.thermal_offset * NANOSECONDS_PER_SECOND)
        return clamp_stamp_ns(frame.header.stamp_ns + offset_ns)

    def _get_timeout_seconds(self, camera: Camera) -> float:
        period_estimator = self._streams[camera].period_estimator
        return period_estimator.compute_timeout(self.parameters.camera_timeout)

    def _compute_window_ns(self, window_seconds: float) -> int:
        """Convert `window_seconds`, where 0 derives the window from the shorter frame period."""
        if not window_seconds:
            periods_seconds = [
                period_seconds
                for stream in self._streams.values()
                if (period_seconds := stream.period_estimator.period_seconds) > 0
            ]
            window_seconds = (
                min(_WINDOW_PERIODS * min(periods_seconds), _MAX_WINDOW_SECONDS)
                if periods_seconds
                else _INITIAL_WINDOW_SECONDS
            )
        return max(round(window_seconds * NANOSECONDS_PER_SECOND), 1)
