"""A time for each frame pair that advances as the scene does, whatever the stamps do."""

from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, FramePair

# A larger step of the stamps is used only if the receiver's clock confirms it.
_MAX_STAMP_INTERVAL_SECONDS = 2.0


class StreamClock:
    """Accumulates stamp intervals, or arrival intervals where the stamps are unusable.

    Stamps are unusable if they repeat, jump, or come from the other camera than before.
    """

    def __init__(self) -> None:
        self._previous_pair: FramePair | None = None
        self._time_seconds = 0.0

    def advance_time(self, pair: FramePair) -> float:
        """Return the time of `pair` in seconds. It decreases only if the receiver's clock does."""
        previous_pair, self._previous_pair = self._previous_pair, pair
        if previous_pair is not None:
            interval_ns = pair.header.stamp_ns - previous_pair.header.stamp_ns
            interval_seconds = interval_ns / NANOSECONDS_PER_SECOND
            has_same_camera = (pair.rgb is None) == (previous_pair.rgb is None)
            if not (has_same_camera and 0 < interval_seconds <= _MAX_STAMP_INTERVAL_SECONDS):
                interval_seconds = pair.time_seconds - previous_pair.time_seconds
            self._time_seconds += interval_seconds
        return self._time_seconds
