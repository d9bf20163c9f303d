"""The base class of sources whose images are already paired and carry no timestamps."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rasod_ros.data.bag.messages import make_image_message
from rasod_ros.data.source import (
    FILE_ORIGIN_SECONDS,
    FULL_SELECTION,
    DropPredicate,
    PendingFrame,
    RigCallback,
    SourceFrame,
    SourceSelection,
)
from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import CAMERAS, Camera, Size, get_image_size
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, FramePair, Header
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.utils.concurrency import prefetch_items

logger = logging.getLogger(__name__)


class FileSource(ABC):
    """A partial `Source` whose subclasses supply `__len__` and `__iter__`.

    The constructor's arguments become the `Source` attributes of the same names.
    """

    has_timestamps = False
    mask_count = 0
    match_errors: Sequence[str] = ()
    origin_time = FILE_ORIGIN_SECONDS

    def __init__(
        self,
        name: str,
        *,
        rate_hz: float,
        is_continuous: bool,
        cameras: Collection[Camera] = CAMERAS,
        file_paths: Sequence[Path] = (),
        selection: SourceSelection = FULL_SELECTION,
        start_time: float = FILE_ORIGIN_SECONDS,
    ) -> None:
        self.name = name
        self.rate_hz = rate_hz
        self.is_continuous = is_continuous
        self.cameras = cameras
        self.file_paths = file_paths
        self.selection = selection
        self.start_time = start_time
        self.topics_by_role: Mapping[str, str] = {}
        self._read_errors: dict[str, None] = {}

    @property
    def read_errors(self) -> list[str]:
        """One message for each frame that was skipped, without duplicates."""
        return list(self._read_errors)

    @property
    def unrecovered_errors(self) -> list[str]:
        """All of `read_errors`: a skipped file leaves the output incomplete."""
        return self.read_errors

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[SourceFrame]: ...

    def iter_frames(self, stride: int) -> Iterator[SourceFrame]:
        """Yield one in `stride` of the selected frames, starting with the first."""
        return islice(self, 0, None, stride)

    def get_camera_info(self, camera: Camera) -> Any:
        """Return None for any `camera`: image and video files store no intrinsics."""
        return None

    def iter_depth_messages(self) -> Iterator[tuple[int, Any]]:
        """Yield nothing: without intrinsics, depth would be of no use."""
        return iter(())

    def create_rig(self, parameters: Parameters) -> CameraRig:
        """Create a rig with `parameters` for `iter_frame_pairs`, with its clock at `start_time`."""
        return CameraRig(parameters, self.start_time)

    def iter_frame_pairs(
        self,
        rig: CameraRig,
        *,
        should_drop: DropPredicate | None = None,
        on_rig_update: RigCallback | None = None,
    ) -> Iterator[PendingFrame]:
        """Implement `Source.iter_frame_pairs`. A rejected image is added to `read_errors`."""
        rgb_size = None
        for index, frame in enumerate(prefetch_items(self)):
            seconds = index / self.rate_hz if frame.time_seconds is None else frame.time_seconds
            now_seconds = self.origin_time + seconds
            if not self.is_continuous:
                # Unrelated images must not share normalization or health state.
                rig = CameraRig(rig.parameters, now_seconds)
            if frame.rgb is not None:
                rgb_size = get_image_size(frame.rgb)
            cameras = [name for name in CAMERAS if not (should_drop and should_drop(name, seconds))]
            try:
                pair = _submit_images(rig, frame, cameras, rgb_size, now_seconds)
            except FrameError as error:
                self._report_read_error(f"{frame.stem}: {error}")
                continue
            if on_rig_update and self.is_continuous:
                on_rig_update(now_seconds)
            if pair is not None:
                yield PendingFrame(frame.stem, seconds, pair, frame.mask, rig)

    def _report_read_error(self, message: str) -> None:
        logger.error("%s", message)
        self._read_errors[message] = None


def _submit_images(
    rig: CameraRig,
    frame: SourceFrame,
    cameras: Collection[Camera],
    rgb_size: Size | None,
    now_seconds: float,
) -> FramePair | None:
    """Pass the images of `cameras` to `rig`. `rgb_size` is that of the latest RGB image."""
    stamp_ns = round(now_seconds * NANOSECONDS_PER_SECOND)
    messages = {
        camera: make_image_message(image, Header(stamp_ns, camera))
        for camera in cameras
        if (image := getattr(frame, camera)) is not None
    }
    header = Header(stamp_ns, "rgb" if rgb_size else "thermal")
    return rig.receive_paired_images(messages, header, rgb_size, now_seconds)
