"""Thresholding of a camera's reliability, with debouncing and hysteresis."""

from rasod_ros.imaging.types import Image
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.degradation import classify_degradation

# Reliability must stay across the threshold for this long before the state changes.
_DEBOUNCE_SECONDS = 0.25
_RELABEL_INTERVAL_SECONDS = 1.0


class ReliabilityMonitor:
    """Tracks whether one camera is reliable, from the model's per-frame estimates."""

    def __init__(self) -> None:
        self.reliability: float | None = None
        """The latest estimate, from 0 to 1; None before the first inference on this camera."""
        self.calibration_warning = ""
        """Why the model cannot estimate reliability; empty if it is calibrated."""
        self.degradation_label = ""
        """The probable cause while the camera is unreliable; otherwise empty."""
        self._crossing_seconds: float | None = None
        self._last_label_seconds = 0.0

    def is_debouncing(self, now_seconds: float) -> bool:
        """Return whether the estimates that follow `now_seconds` may change the state."""
        crossing_seconds = self._crossing_seconds
        return (
            crossing_seconds is not None and now_seconds - crossing_seconds < 2 * _DEBOUNCE_SECONDS
        )

    def update_reliability(
        self, reliability: float, image: Image, now_seconds: float, parameters: Parameters
    ) -> None:
        """Record one frame's estimate, and update `degradation_label`.

        Args:
            reliability: The model's estimate, from 0 to 1. The first one is not debounced.
            image: The network input that it refers to.
            now_seconds: The frame's time on the receiver's clock.
            parameters: Supplies `reliability_warn` and `reliability_hysteresis`.
        """
        is_first_estimate = self.reliability is None
        self.reliability = reliability
        threshold = parameters.reliability_warn
        if self.degradation_label:
            threshold = min(threshold + parameters.reliability_hysteresis, 1.0)
        is_degraded = reliability < threshold
        if is_degraded == bool(self.degradation_label):
            self._crossing_seconds = None
            label_age_seconds = abs(now_seconds - self._last_label_seconds)
            if is_degraded and label_age_seconds >= _RELABEL_INTERVAL_SECONDS:
                self.degradation_label = classify_degradation(image)
                self._last_label_seconds = now_seconds
            return
        if self._crossing_seconds is None or now_seconds < self._crossing_seconds:
            self._crossing_seconds = now_seconds
        if is_first_estimate or now_seconds - self._crossing_seconds >= _DEBOUNCE_SECONDS:
            self.degradation_label = classify_degradation(image) if is_degraded else ""
            self._last_label_seconds = now_seconds
            self._crossing_seconds = None
