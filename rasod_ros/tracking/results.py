"""The values that the tracker returns."""

import math
from dataclasses import dataclass

from rasod_ros.runtime.objects import SalientObject

Vector3 = tuple[float, float, float]
"""Meters in the RGB optical frame: x right, y down, z forward."""


@dataclass(frozen=True)
class Box3D:
    """A box whose edges are parallel to the axes of the RGB optical frame."""

    centre: Vector3
    size: Vector3


@dataclass(frozen=True)
class TrackedObject(SalientObject):
    """An object with an identity. A measurement is None if it is unknown in this frame."""

    track_id: int
    """Constant for as long as the object is followed, and never reused."""
    visible: bool = True
    """False while the object is undetected; `box` and `centre` are then predictions."""
    temperature_median_c: float | None = None
    temperature_max_c: float | None = None
    position: Vector3 | None = None
    """The point on the ray through `centre` at the object's median depth."""
    box_3d: Box3D | None = None
    """The extent of the visible surface."""

    @property
    def distance_m(self) -> float | None:
        """The distance from the camera to `position`."""
        return math.hypot(*self.position) if self.position else None


@dataclass(frozen=True)
class TrackingResult:
    """The objects in one frame, most salient first, and the target among them."""

    objects: list[TrackedObject]
    target: TrackedObject | None
    reason: str = ""
    """Why `target` is None, if a setting or the cameras' state is the cause."""
    has_depth: bool = False
    """Whether the frame had a depth image and a camera model."""
