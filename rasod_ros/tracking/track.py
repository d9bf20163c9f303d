"""The state of one track: its motion, appearance, confirmation and age."""

import math
from typing import NamedTuple

from rasod_ros.imaging.types import Camera
from rasod_ros.runtime.regions import Region
from rasod_ros.tracking.box_filter import BoxFilter, MotionModel

# At the default mask threshold, this is a score of 0.7.
_MIN_CONFIDENCE = 0.4
# The range of the seconds of detections that confirm a track.
_MIN_CONFIRMATION_SECONDS = 0.15
_MAX_CONFIRMATION_SECONDS = 1.5
# Confirmation is fastest for a region with this confidence and this fraction of the frame. Area
# and confidence compensate for each other, by a factor within these limits.
_HIGH_CONFIDENCE = 0.8
_REFERENCE_AREA = 0.002
_SIZE_FACTOR_LIMITS = (0.6, 4.0)
# An unconfirmed track ends after this long without a detection.
_TENTATIVE_TIMEOUT_SECONDS = 0.12
# An undetected track is reported at its predicted position for this long.
_COAST_SECONDS = 0.7
# An undetected track keeps its ID for this long.
_TRACK_TIMEOUT_SECONDS = 3.0
# The rate at which a track ages while a camera that last detected it is missing.
_OUTAGE_AGING_RATE = 0.3
_MAX_SEPARATION_SECONDS = 5.0
_SMOOTHING_SECONDS = 0.5
# The logarithmic change of a box's size up to which its measured centroid is used as it is.
_STEADY_SIZE_CHANGE = 0.2


class FrameContext(NamedTuple):
    """The properties of a frame on which the update of every track depends."""

    interval_seconds: float
    """The time since the previous frame."""
    cameras: frozenset[Camera]
    """The cameras that are present and reliable."""
    mask_threshold: float

    @property
    def is_first(self) -> bool:
        """Whether the frame starts a stream, follows a step back in time, or ends a long gap."""
        return not 0 <= self.interval_seconds <= _TRACK_TIMEOUT_SECONDS

    def compute_confidence(self, region: Region) -> float:
        """Return the score of `region`, rescaled so that `mask_threshold` is 0 and 1 stays 1."""
        return (region.score - self.mask_threshold) / (1 - self.mask_threshold)

    def is_confident(self, region: Region) -> bool:
        """Return whether `region` scores higher than the regions of an empty scene do."""
        return self.compute_confidence(region) >= _MIN_CONFIDENCE


class Detection(NamedTuple):
    """A region with its appearance."""

    region: Region
    appearance: tuple[float, ...]
    """The mean red, green, blue and thermal level, from 0 to 255; NaN for a missing camera."""


class Observation(NamedTuple):
    """The pixels that were assigned to a track in one frame."""

    detection: Detection
    is_edge_observed: tuple[bool, ...] = (True,) * 4
    """For left, top, right and bottom: whether it is the object's own outline."""
    is_shared: bool = False
    """Whether the pixels are part of a region that covers several tracks."""


class Track:
    """One object over time, starting with `detection`."""

    def __init__(self, detection: Detection) -> None:
        self.track_id: int | None = None
        """Assigned when the track is first reported."""
        self.box_filter = BoxFilter(detection.region.edges)
        self.detection = detection
        """The latest detection."""
        self.appearance = detection.appearance
        """The moving average of the detections' appearance."""
        self.priority = 0.0
        """The moving average of `compute_priority`; 0 until the track is reported."""
        self.temperature_c: float | None = None
        """The latest known median temperature."""
        self.centroid = detection.region.centroid
        """The estimate of the centroid, as x + iy in fractions of the frame."""
        self.mean_velocity = 0j
        """The moving average of `box_filter.velocity`, in which flicker cancels out."""
        self.is_visible = True
        """Whether it was detected in the current frame."""
        self.is_confirmed = False
        self.undetected_seconds = 0.0
        self.separation_seconds = 0.0
        """The time spent as a region of its own, minus the time spent sharing one."""
        self._confirmation_progress = self._aging_seconds = 0.0
        self._cameras: frozenset[Camera] = frozenset()

    @property
    def is_expired(self) -> bool:
        """Whether the track has been undetected for too long to be continued."""
        timeout = _TRACK_TIMEOUT_SECONDS if self.is_confirmed else _TENTATIVE_TIMEOUT_SECONDS
        return self._aging_seconds > timeout

    @property
    def is_reportable(self) -> bool:
        """Whether the track has an ID and is detected, or was recently and is still in view."""
        if self.track_id is None:
            return False
        return self.is_visible or (
            self.is_confirmed
            and self.undetected_seconds <= _COAST_SECONDS
            and 0 < self.box_filter.x < 1
            and 0 < self.box_filter.y < 1
        )

    def predict(self, model: MotionModel) -> None:
        """Advance the box and the centroid by one step of `model`."""
        box = self.box_filter
        x, y = box.x, box.y
        box.predict(model)
        self.centroid += complex(box.x - x, box.y - y)

    def add_observation(self, observation: Observation, frame: FrameContext) -> None:
        """Update the track with its `observation` in `frame`."""
        interval_seconds = frame.interval_seconds
        weight = compute_smoothing_weight(interval_seconds)
        region, appearance = self.detection = observation.detection
        box, (left, top, right, bottom) = self.box_filter, region.edges
        # The measured centroid is exact for a steady shape, and jumps when a part flickers.
        size_change = math.hypot(
            math.log((right - left) / box.width), math.log((bottom - top) / box.height)
        )
        gain = max(min(_STEADY_SIZE_CHANGE / (size_change + 1e-9), 1) ** 2, min(3 * weight, 1))
        self.centroid += gain * (region.centroid - self.centroid)
        box.correct(region.edges, observation.is_edge_observed)
        self.mean_velocity += weight * (box.velocity - self.mean_velocity)
        self.is_visible, self.undetected_seconds, self._aging_seconds = True, 0.0, 0.0
        self._cameras = frame.cameras
        if not self.is_confirmed:
            self._confirmation_progress += interval_seconds / _compute_confirmation_seconds(
                region, frame
            )
            self.is_confirmed = self._confirmation_progress >= 1 - 1e-6
        if observation.is_shared:
            self.separation_seconds -= interval_seconds
            return
        self.separation_seconds = min(
            max(self.separation_seconds, 0) + interval_seconds, _MAX_SEPARATION_SECONDS
        )
        self.appearance = tuple(
            new if math.isnan(old) else old if math.isnan(new) else old + weight * (new - old)
            for old, new in zip(self.appearance, appearance, strict=True)
        )

    def add_miss(self, frame: FrameContext) -> None:
        """Age the track by a `frame` in which it was not detected."""
        interval_seconds = frame.interval_seconds
        self.is_visible = False
        self.undetected_seconds += interval_seconds
        is_outage = self.is_confirmed and not self._cameras <= frame.cameras
        self._aging_seconds += interval_seconds * (_OUTAGE_AGING_RATE if is_outage else 1)
        self._confirmation_progress = max(
            self._confirmation_progress - interval_seconds / _MIN_CONFIRMATION_SECONDS, 0
        )


def _compute_confirmation_seconds(region: Region, frame: FrameContext) -> float:
    low, high = _SIZE_FACTOR_LIMITS
    size_factor = min(max(math.sqrt(region.area / _REFERENCE_AREA), low), high)
    strength = (frame.compute_confidence(region) / _HIGH_CONFIDENCE) ** 2 * size_factor
    return _MIN_CONFIRMATION_SECONDS / min(
        max(strength, _MIN_CONFIRMATION_SECONDS / _MAX_CONFIRMATION_SECONDS), 1
    )


def compute_smoothing_weight(interval_seconds: float) -> float:
    """Return the weight of a new sample in a moving average, after `interval_seconds`."""
    return 1 - math.exp(-interval_seconds / _SMOOTHING_SECONDS)
