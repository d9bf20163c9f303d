"""Fault injection: running a source clean, degraded, or with a camera outage."""

import math
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.errors import SettingsError
from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.sensors.frames import CameraFrame, FramePair
from rasod_ros.utils.schema import make_unknown_name_error

CLEAN, ALL = "clean", "all"
FAULT_CAMERAS: dict[str, Camera] = {
    **{name: degradation.camera for name, degradation in DEGRADATIONS.items()},
    **{f"no-{camera}": camera for camera in CAMERAS},
}
"""The affected camera, by fault name."""

_TIME_RANGE_PATTERN = re.compile(r"(\d*\.?\d*)-(\d*\.?\d*)")


@dataclass(frozen=True)
class InjectedFault:
    """A degradation or outage, active from `start_seconds` until `end_seconds` of a source."""

    name: str
    start_seconds: float = 0.0
    end_seconds: float = math.inf

    @classmethod
    def parse(cls, spec: str) -> "InjectedFault":
        """Parse `NAME` or `NAME@START-END`, where the times are optional and in seconds.

        Raises:
            SettingsError: `spec` has an unknown name or an invalid time range.
        """
        name, separator, time_range = spec.strip().partition("@")
        if name == ALL:
            raise SettingsError(
                f"--degrade {spec}: `{ALL}` is valid only by itself in `rasod eval`; "
                "name the faults"
            )
        if name not in FAULT_CAMERAS:
            raise make_unknown_name_error("degradation", name, [*FAULT_CAMERAS, ALL])
        if not separator:
            return cls(name)
        if (match := _TIME_RANGE_PATTERN.fullmatch(time_range)) and "." not in match.groups():
            fault = cls(name, float(match[1] or 0), float(match[2] or math.inf))
            if fault.start_seconds < fault.end_seconds:
                return fault
        raise SettingsError(f"--degrade {spec}: invalid time range; use seconds, as in {name}@2-5")

    @property
    def camera(self) -> Camera:
        """The camera whose frames are degraded or dropped."""
        return FAULT_CAMERAS[self.name]

    @property
    def is_timed(self) -> bool:
        """Whether the fault is limited to part of the source."""
        return (self.start_seconds, self.end_seconds) != (0, math.inf)

    @property
    def is_outage(self) -> bool:
        """Whether the fault drops frames instead of degrading them."""
        return self.name not in DEGRADATIONS

    def is_active_at(self, time_seconds: float) -> bool:
        """Return whether `time_seconds` is in the time range, whose end is exclusive."""
        return self.start_seconds <= time_seconds < self.end_seconds


@dataclass(frozen=True)
class Condition:
    """The faults of one run, and the seed of their random severity. The default has none."""

    name: str = CLEAN
    faults: tuple[InjectedFault, ...] = ()
    seed: int = 0

    @classmethod
    def parse(cls, spec: str, seed: int = 0) -> "Condition":
        """Parse `spec`, faults joined by `+`. Raises as `InjectedFault.parse` does."""
        return cls(spec, tuple(map(InjectedFault.parse, spec.split("+"))), seed)

    @property
    def removed_cameras(self) -> set[Camera]:
        """The cameras with an outage that lasts for the entire source."""
        return {fault.camera for fault in self.faults if fault.is_outage and not fault.is_timed}

    def find_incompatibility(self, cameras: Collection[Camera], *, is_continuous: bool) -> str:
        """Return why a source with `cameras` and `is_continuous` is unsuitable, or ""."""
        for fault in self.faults:
            if fault.camera not in cameras:
                return f"it has no {fault.camera} camera"
            if fault.is_timed and not is_continuous:
                return "time ranges apply only to bags and videos"
        return "" if set(cameras) - self.removed_cameras else "no camera would remain"

    def drops_frame(self, camera: Camera, time_seconds: float) -> bool:
        """Return whether a timed outage drops the frame of `camera` at `time_seconds`."""
        return any(
            fault.is_outage
            and fault.is_timed
            and fault.camera == camera
            and fault.is_active_at(time_seconds)
            for fault in self.faults
        )

    def apply_faults(self, pair: FramePair, stem: str, time_seconds: float) -> FramePair:
        """Return `pair` without `removed_cameras`, degraded by the faults at `time_seconds`.

        The random severity depends only on the seed, the fault's name and `stem`.
        """
        return replace(
            pair,
            rgb=self._degrade_frame(pair.rgb, stem, time_seconds),
            thermal=self._degrade_frame(pair.thermal, stem, time_seconds),
        )

    def _degrade_frame(
        self, frame: CameraFrame | None, stem: str, time_seconds: float
    ) -> CameraFrame | None:
        if frame is None or frame.camera in self.removed_cameras:
            return None
        for fault in self.faults:
            is_degradation = fault.camera == frame.camera and not fault.is_outage
            if is_degradation and fault.is_active_at(time_seconds):
                seed_key = f"{fault.name}/{stem}".encode(errors="surrogateescape")
                rng = np.random.default_rng([self.seed % 2**32, zlib.crc32(seed_key)])
                frame = replace(frame, image=DEGRADATIONS[fault.name].apply(frame.image, rng, 1.0))
        return frame


def parse_conditions(
    specs: Sequence[str], cameras: Collection[Camera], seed: int = 0
) -> list[Condition]:
    """Return the clean condition, followed by each distinct condition in `specs`.

    Args:
        specs: `--degrade` values, each a comma-separated list of conditions.
        cameras: The source's cameras. `all` expands to every fault compatible with them.
        seed: The seed of every condition.

    Raises:
        SettingsError: A condition is invalid.
    """
    conditions = {CLEAN: Condition()}
    for spec in (part.strip() for spec_list in specs for part in spec_list.split(",")):
        for name in FAULT_CAMERAS if spec == ALL else [spec]:
            condition = Condition.parse(name, seed)
            if spec != ALL or not condition.find_incompatibility(cameras, is_continuous=False):
                conditions[name] = condition
    return list(conditions.values())
