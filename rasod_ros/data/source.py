"""The `Source` protocol and the value types that every source produces."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.types import Camera, Image
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import FramePair
from rasod_ros.sensors.rig import CameraRig

FILE_ORIGIN_SECONDS = 1.0
"""Clock time of second 0 in a source without timestamps. A stamp of 0 would mean unset."""

NO_TOPIC = "none"
"""Topic name that disables a camera, depth or the masks in a `SourceSelection`."""

DropPredicate = Callable[[Camera, float], bool]
"""Receives a camera and the seconds into the source; returns whether to drop that frame."""

RigCallback = Callable[[float], None]
"""Receives the rig's clock time in seconds."""


@dataclass(frozen=True)
class SourceFrame:
    """The images of one time step, as stored. At least one of `rgb` and `thermal` is set."""

    stem: str
    """Unique within the source; used as the name of output files."""
    rgb: Image | None
    thermal: Image | None
    mask: Image | None = None
    """Boolean ground truth."""
    description: str = ""
    """The simulated camera state, in the synthetic scene."""
    time_seconds: float | None = None
    """Offset from the start of a video or a bag."""
    camera_models: CameraModels = field(default_factory=CameraModels)
    """From a bag's camera_info. The thermal model applies to the cropped image."""
    serialized_camera_infos: Mapping[Camera, bytes] = field(default_factory=dict)
    """A bag's CameraInfo messages, CDR-encoded."""


@dataclass(frozen=True)
class PendingFrame:
    """A synchronized, normalized frame pair that is ready for inference."""

    stem: str
    time_seconds: float
    """Offset from the start of the source."""
    pair: FramePair
    mask: Image | None
    """Boolean ground truth."""
    rig: CameraRig
    """The rig that produced `pair`. Each frame of a non-continuous source has its own."""


@dataclass(frozen=True)
class SourceSelection:
    """The time range, stride and topics to read. An empty topic is detected automatically."""

    start_seconds: float = 0.0
    end_seconds: float = math.inf
    stride: int = 1
    rgb_topic: str = ""
    thermal_topic: str = ""
    mask_topic: str = ""
    depth_topic: str = ""


FULL_SELECTION = SourceSelection()


class Source(Protocol):
    """A read-only sequence of frames that can be iterated repeatedly."""

    @property
    def name(self) -> str:
        """The label used in reports and as the name of the output directory."""

    @property
    def selection(self) -> SourceSelection:
        """The part of the underlying files that is read."""

    @property
    def is_continuous(self) -> bool:
        """Whether frames are consecutive in time, as in a video and unlike in a benchmark."""

    @property
    def has_timestamps(self) -> bool:
        """Whether frames carry recorded stamps and are paired by the synchronizer."""

    @property
    def rate_hz(self) -> float:
        """The frame rate of real-time playback, after the stride."""

    @property
    def origin_time(self) -> float:
        """The rig's clock time at second 0 of the source, in seconds."""

    @property
    def start_time(self) -> float:
        """The rig's clock time at the start of the selection, in seconds."""

    @property
    def cameras(self) -> Collection[Camera]:
        """The cameras that have frames in this source."""

    @property
    def file_paths(self) -> Sequence[Path]:
        """Every file that is read, including masks."""

    @property
    def topics_by_role(self) -> Mapping[str, str]:
        """The topics in use for `rgb`, `thermal` and `mask`; empty unless this is a bag."""

    @property
    def mask_count(self) -> int:
        """The number of masks that are matched to frames by stamp; 0 unless this is a bag."""

    @property
    def read_errors(self) -> Sequence[str]:
        """One message for each part that was skipped as unreadable, without duplicates."""

    @property
    def unrecovered_errors(self) -> Sequence[str]:
        """The `read_errors` that fail a command. A corrupt bag is recovered, so it has none."""

    @property
    def match_errors(self) -> Sequence[str]:
        """One message for each type of file or frame that lacks its counterpart, after a pass."""

    def __len__(self) -> int:
        """Return the frame count, which is an estimate for a video or a bag."""

    def __iter__(self) -> Iterator[SourceFrame]:
        """Yield every selected frame, without normalization or cropping."""

    def iter_frames(self, stride: int) -> Iterator[SourceFrame]:
        """Yield one in `stride` of the selected frames, starting with the first."""

    def get_camera_info(self, camera: Camera) -> Any:
        """Return the first CameraInfo message of `camera`, or None if there is none."""

    def iter_depth_messages(self) -> Iterator[tuple[int, Any]]:
        """Yield the log time in nanoseconds and the message of each registered depth image."""

    def create_rig(self, parameters: Parameters) -> CameraRig:
        """Create a rig with `parameters` for `iter_frame_pairs`, with its clock at `start_time`."""

    def iter_frame_pairs(
        self,
        rig: CameraRig,
        *,
        should_drop: DropPredicate | None = None,
        on_rig_update: RigCallback | None = None,
    ) -> Iterator[PendingFrame]:
        """Pass the selected frames through `rig` and yield the resulting pairs.

        Args:
            rig: An unused rig from `create_rig`.
            should_drop: Selects frames to withhold from the rig, which simulates an outage.
            on_rig_update: Called whenever `rig` may have changed, in a continuous source.
        """
