"""The offset between the two cameras' delays, and whether its cause is a clock or latency.

A camera whose stamps are old on arrival either is late or has a slow clock. Treating latency as a
clock offset would fuse an old frame with a fresh one, so stamps count as true until there is
evidence against them.
"""

import math
from enum import Enum, auto

from rasod_ros.imaging.types import Camera, get_other_camera
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, CameraFrame
from rasod_ros.sensors.motion import MotionCorrelator
from rasod_ros.utils.sliding_window import SlidingWindow

MAX_LATENCY_SECONDS = 8.0
"""A larger offset is a clock offset, unless it accumulated while the stamps were continuous."""

_WINDOW_LENGTH, _MIN_SAMPLE_COUNT = 15, 5
# A larger offset is classified even if `offset_tolerance` suppresses the warning.
_MAX_NEGLIGIBLE_SECONDS = 0.3
# A camera whose delay is at most this is on the receiver's clock.
_MAX_PROMPT_DELAY_SECONDS = 0.5
# A stamp interval that exceeds the arrival interval by this much is a discontinuity.
_MIN_FORWARD_JUMP_SECONDS = 1.0
# The maximum interquartile range of an offset that can be recommended as `thermal_offset`.
_MAX_STEADY_SPREAD_SECONDS = 0.03
_MOTION_CHECK_INTERVAL_SECONDS = 0.5


class _ClockHistory(Enum):
    UNKNOWN = auto()
    SHARED = auto()
    """The delays agreed, and the stamps have been continuous since."""
    STEPPED = auto()
    """The delays agreed until a stamp decreased, which latency cannot cause."""


class StampOffsetEstimator:
    """Estimates the offset from the frames' delays, where a delay is arrival time minus stamp."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.receiver_clock_offset_seconds = 0.0
        """The receiver's ROS time minus the clock of `CameraFrame.arrival_seconds`."""
        self._last_frames: dict[Camera, CameraFrame] = {}
        self._offsets_seconds = SlidingWindow(_WINDOW_LENGTH)
        self._future_stamp_flags = SlidingWindow(_WINDOW_LENGTH)
        self._clock_history = _ClockHistory.UNKNOWN
        self._were_delays_consistent = False
        self._motion_correlator = MotionCorrelator()
        self._is_simultaneous_by_arrival: bool | None = None
        self._next_motion_check_seconds = -math.inf

    @property
    def offset_seconds(self) -> float:
        """The lead of the raw thermal stamps over those of RGB frames that arrive with them."""
        return self._offsets_seconds.compute_median()

    @property
    def has_estimate(self) -> bool:
        """Whether there are enough samples for `residual_seconds`."""
        return len(self._offsets_seconds) >= _MIN_SAMPLE_COUNT

    @property
    def negligible_seconds(self) -> float:
        """The largest offset that has no influence on pairing."""
        return min(self.parameters.offset_tolerance, _MAX_NEGLIGIBLE_SECONDS)

    @property
    def residual_seconds(self) -> float:
        """`offset_seconds` plus `thermal_offset`; 0 if it is negligible or unknown."""
        residual_seconds = self.offset_seconds + self.parameters.thermal_offset
        is_significant = self.has_estimate and abs(residual_seconds) > self.negligible_seconds
        return residual_seconds if is_significant else 0.0

    @property
    def lagging_camera(self) -> Camera:
        """The camera with the older stamps on arrival; thermal if there is no difference."""
        return "rgb" if self.residual_seconds > 0 else "thermal"

    @property
    def is_steady(self) -> bool:
        """Whether `offset_seconds` is free of the jitter that a loaded receiver adds."""
        lower, upper = map(self._offsets_seconds.compute_percentile, (25, 75))
        return upper - lower <= _MAX_STEADY_SPREAD_SECONDS

    @property
    def is_clock_offset(self) -> bool:
        """Whether there is evidence that `residual_seconds` is an error of the stamps."""
        if not (residual_seconds := self.residual_seconds):
            return False
        if self._future_stamp_flags.compute_mean() > 0.5:
            return True
        if self._is_simultaneous_by_arrival is not None:
            return self._is_simultaneous_by_arrival
        if self._clock_history is _ClockHistory.UNKNOWN:
            return abs(residual_seconds) > MAX_LATENCY_SECONDS
        return self._clock_history is _ClockHistory.STEPPED

    @property
    def latency_seconds(self) -> float:
        """By how much `lagging_camera` lags the other; 0 for a clock offset."""
        return 0.0 if self.is_clock_offset else abs(self.residual_seconds)

    def add_frame(self, frame: CameraFrame, timeout_seconds: float, *, is_late: bool) -> None:
        """Measure the delay of `frame`.

        Args:
            frame: A frame with a usable stamp.
            timeout_seconds: The age at which the other camera's last frame stops being compared.
            is_late: Disables that timeout, so that a late camera can recover on its own.
        """
        self._detect_discontinuity(frame)
        self._last_frames[frame.camera] = frame
        if other_frame := self._last_frames.get(get_other_camera(frame.camera)):
            is_other_live = frame.arrival_seconds - other_frame.arrival_seconds < timeout_seconds
            if frame.camera == "thermal" if is_other_live else is_late:
                self._add_sample()
        if self.residual_seconds:
            self._update_motion(frame)
        elif self._next_motion_check_seconds > -math.inf:
            self._reset_motion()

    def discard_frames(self) -> None:
        """Forget the previous frames, after a jump of the receiver's clock."""
        self._last_frames.clear()
        self._reset_motion()

    def _add_sample(self) -> None:
        rgb_delay, thermal_delay = (
            _get_delay_seconds(self._last_frames[camera]) + self.receiver_clock_offset_seconds
            for camera in ("rgb", "thermal")
        )
        self._offsets_seconds.append(rgb_delay - thermal_delay)
        low, high = sorted((rgb_delay, thermal_delay - self.parameters.thermal_offset))
        # No latency can make a frame arrive before its stamp.
        self._future_stamp_flags.append(
            low < -self.negligible_seconds <= high <= _MAX_PROMPT_DELAY_SECONDS
        )
        self._were_delays_consistent = high - low <= self.negligible_seconds
        if self._were_delays_consistent:
            self._clock_history = _ClockHistory.SHARED

    def _detect_discontinuity(self, frame: CameraFrame) -> None:
        if (previous_frame := self._last_frames.get(frame.camera)) is None:
            return
        if frame.header.stamp_ns < previous_frame.header.stamp_ns:
            is_step = self._were_delays_consistent
            self._clock_history = _ClockHistory.STEPPED if is_step else _ClockHistory.UNKNOWN
            self._reset_motion()
        elif (
            _get_delay_seconds(previous_frame) - _get_delay_seconds(frame)
            > _MIN_FORWARD_JUMP_SECONDS
        ):
            self._clock_history = _ClockHistory.UNKNOWN

    def _update_motion(self, frame: CameraFrame) -> None:
        stamp_seconds = frame.header.stamp_ns / NANOSECONDS_PER_SECOND
        if frame.camera == "thermal":
            stamp_seconds += self.parameters.thermal_offset
        self._motion_correlator.add_frame(frame, stamp_seconds)
        if frame.arrival_seconds >= self._next_motion_check_seconds:
            self._next_motion_check_seconds = frame.arrival_seconds + _MOTION_CHECK_INTERVAL_SECONDS
            if (result := self._motion_correlator.is_simultaneous_by_arrival()) is not None:
                self._is_simultaneous_by_arrival = result

    def _reset_motion(self) -> None:
        self._motion_correlator = MotionCorrelator()
        self._is_simultaneous_by_arrival = None
        self._next_motion_check_seconds = -math.inf


def _get_delay_seconds(frame: CameraFrame) -> float:
    return frame.arrival_seconds - frame.header.stamp_ns / NANOSECONDS_PER_SECOND
