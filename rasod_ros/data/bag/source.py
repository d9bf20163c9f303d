"""A bag as a source: camera messages, paired by the node's synchronizer on the bag's clock."""

import logging
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from rasod_ros.data.bag.depth import find_depth_topic
from rasod_ros.data.bag.files import BagFiles
from rasod_ros.data.bag.image_messages import iter_image_messages
from rasod_ros.data.bag.messages import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    get_header,
    make_image_message,
    serialize_message,
)
from rasod_ros.data.bag.reader import BagReader
from rasod_ros.data.bag.stamped_images import (
    MaskMatcher,
    StampedImage,
    StemGenerator,
    iter_topic_images,
    list_stamped_images,
)
from rasod_ros.data.bag.topics import find_camera_topics, find_mask_topic, get_camera_info_topic
from rasod_ros.data.dataset import index_images_by_stem
from rasod_ros.data.source import (
    DropPredicate,
    PendingFrame,
    RigCallback,
    SourceFrame,
    SourceSelection,
)
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.camera_model import is_rectified, rectify_camera_info
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.types import Camera
from rasod_ros.parameters import Palette, Parameters
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, CameraFrame, FramePair
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.utils.concurrency import prefetch_items

logger = logging.getLogger(__name__)

# The period of the node's timer, and how long it is simulated in an interval without messages.
_TIMER_PERIOD_SECONDS = 0.05
_MAX_SIMULATED_IDLE_SECONDS = 10.0
_PREFETCH_MESSAGE_COUNT = 8


@dataclass(frozen=True)
class CameraMessage:
    """A recorded Image, CompressedImage or CameraInfo message of one camera."""

    camera: Camera
    log_time_ns: int
    message: Any


class BagSource:
    """The `Source` implementation for bags.

    The selection covers the log times [start_ns, stop_ns), and `end_ns` is `stop_ns` limited to
    the last message. Topics are detected on first use, which may raise `SourceError`.

    Args:
        files: The bag's files.
        selection: The time range, stride and topics to read.
        parameters: The synchronization settings of `__iter__`.
        mask_directory: Masks named by stamp, which replace the mask topic.
        name: The source's label; by default the bag's name.

    Raises:
        SourceError: The bag is unreadable, or the selection starts after its end.
    """

    is_continuous = True
    has_timestamps = True
    unrecovered_errors = ()
    match_errors = ()

    def __init__(
        self,
        files: BagFiles,
        selection: SourceSelection,
        parameters: Parameters,
        mask_directory: Path | None = None,
        name: str = "",
    ) -> None:
        self.reader = reader = BagReader(files)
        self.name, self.selection = name or files.name, selection
        self._parameters, self._mask_directory = parameters, mask_directory
        # The rig normalizes images, so `__iter__` decodes the original messages again.
        self._original_messages: WeakKeyDictionary[CameraFrame, Any] = WeakKeyDictionary()
        if selection.start_seconds > reader.duration_seconds:
            raise SourceError(
                f"{self.name} is {reader.duration_seconds:.1f} s long, "
                f"but --start is {selection.start_seconds:g}; lower --start"
            )
        stop_seconds = min(selection.end_seconds, reader.duration_seconds + 1)
        self.start_ns = reader.start_ns + round(selection.start_seconds * NANOSECONDS_PER_SECOND)
        self.stop_ns = reader.start_ns + round(stop_seconds * NANOSECONDS_PER_SECOND)
        self.end_ns = min(self.stop_ns, reader.end_ns)
        self.origin_time = reader.start_ns / NANOSECONDS_PER_SECOND
        self.start_time = self.start_ns / NANOSECONDS_PER_SECOND

    @cached_property
    def camera_topics(self) -> dict[Camera, str]:
        """The image topic of each camera that is present."""
        selection = self.selection
        topics = find_camera_topics(self.reader, selection.rgb_topic, selection.thermal_topic)
        rgb, thermal = topics.get("rgb", "absent"), topics.get("thermal", "absent")
        logger.info("%s: RGB is %s, and thermal is %s", self.name, rgb, thermal)
        return topics

    @cached_property
    def mask_topic(self) -> str:
        """The ground-truth topic; empty if there is none or a mask directory replaces it."""
        if self._mask_directory is not None:
            return ""
        if topic := find_mask_topic(self.reader, self.selection.mask_topic):
            logger.info("%s: masks are %s", self.name, topic)
        return topic

    @cached_property
    def depth_topic(self) -> str:
        """The topic of the depth images that are registered to RGB; empty if there is none."""
        if "rgb" not in self.camera_topics:
            return ""
        return find_depth_topic(self.reader, self.camera_topics["rgb"], self.selection.depth_topic)

    @property
    def topics_by_role(self) -> dict[str, str]:
        """The topics in use for `rgb`, `thermal`, `depth` and `mask`."""
        topics = [
            *self.camera_topics.items(),
            ("depth", self.depth_topic),
            ("mask", self.mask_topic),
        ]
        return {role: topic for role, topic in topics if topic}

    @cached_property
    def mask_count(self) -> int:
        """The number of masks in the entire bag or mask directory, regardless of the selection."""
        if self._mask_directory is not None:
            return len(index_images_by_stem(self._mask_directory))
        return self.reader.topics[self.mask_topic].message_count if self.mask_topic else 0

    @property
    def cameras(self) -> Collection[Camera]:
        """The cameras that have a topic."""
        return self.camera_topics.keys()

    @property
    def file_paths(self) -> list[Path]:
        """The storage files and any mask files."""
        mask_paths = index_images_by_stem(self._mask_directory) if self._mask_directory else {}
        return [*self.reader.files.storage_paths, *mask_paths.values()]

    @property
    def read_errors(self) -> list[str]:
        """One message for each missing or corrupt part found so far."""
        return self.reader.read_errors

    @cached_property
    def rate_hz(self) -> float:
        """The estimated rate of pairs, which is that of the slower camera, after the stride."""
        max_mean_rate_hz = self._max_message_count / (self.reader.duration_seconds or math.inf)
        # A recorder's first messages often arrive in a burst, which overstates the initial rate.
        rates_hz = [
            min(self.reader.topics[name].initial_rate_hz, 1.2 * max_mean_rate_hz)
            for name in self.camera_topics.values()
        ]
        return min(filter(None, rates_hz), default=max_mean_rate_hz or 1.0) / self.selection.stride

    @property
    def _max_message_count(self) -> int:
        return max(self.reader.topics[name].message_count for name in self.camera_topics.values())

    def __len__(self) -> int:
        """Return the estimated number of pairs."""
        duration_seconds = (self.end_ns - self.start_ns) / NANOSECONDS_PER_SECOND
        return min(round(duration_seconds * self.rate_hz) + 1, self._max_message_count)

    def __iter__(self) -> Iterator[SourceFrame]:
        rig = self.create_rig(self._parameters)
        serialized_camera_infos = {
            camera: serialize_message(camera_info)
            for camera in self.cameras
            if (camera_info := self.get_camera_info(camera))
        }
        for pending_frame in self.iter_frame_pairs(rig):
            rgb, thermal = (
                None
                if frame is None
                else decode_image_message(
                    self._original_messages[frame], _get_palette(frame.camera, self._parameters)
                )
                for frame in (pending_frame.pair.rgb, pending_frame.pair.thermal)
            )
            yield SourceFrame(
                pending_frame.stem,
                rgb,
                thermal,
                pending_frame.mask,
                time_seconds=pending_frame.time_seconds,
                camera_models=rig.camera_models,
                serialized_camera_infos=serialized_camera_infos,
            )

    def iter_frames(self, stride: int) -> Iterator[SourceFrame]:
        """Yield one in `stride` of the selected frames, starting with the first."""
        return islice(self, 0, None, stride)

    def create_rig(self, parameters: Parameters) -> CameraRig:
        """Create a rig at `start_time` that does not wait for a camera absent from the bag."""
        return CameraRig(parameters, self.start_time, available_cameras=self.cameras, is_live=False)

    def create_mask_matcher(self) -> MaskMatcher | None:
        """Create a matcher for one pass over the frames, or return None without masks."""
        if self._mask_directory is not None:
            masks = list_stamped_images(self._mask_directory)
            return MaskMatcher(masks, self.reader.report_read_error)
        if not self.mask_topic:
            return None
        # A mask may be recorded shortly before its frame.
        start_ns = max(self.start_ns - NANOSECONDS_PER_SECOND, 0)
        recorded_masks = iter_topic_images(self.reader, self.mask_topic, start_ns)
        return MaskMatcher(recorded_masks, self.reader.report_read_error)

    def get_camera_info(self, camera: Camera) -> Any:
        """Return the first CameraInfo message of `camera`, or None if it is absent or corrupt."""
        if camera not in self.camera_topics:
            return None
        topic = self.reader.topics.get(get_camera_info_topic(self.camera_topics[camera]))
        if topic and topic.message_type == CAMERA_INFO_TYPE and topic.first_record:
            with suppress(FrameError):
                return self._adapt_camera_info(camera, topic.first_record.deserialize_message())
        return None

    def iter_stamped_images(self, topic: str) -> Iterator[StampedImage]:
        """Yield the images of `topic` in the selected time range, without the stride."""
        return iter_topic_images(self.reader, topic, self.start_ns, self.stop_ns)

    def iter_depth_messages(self) -> Iterator[tuple[int, Any]]:
        """Implement `Source.iter_depth_messages` for the selected time range."""
        if self.depth_topic:
            messages = iter_image_messages(
                self.reader, [self.depth_topic], self.start_ns, self.stop_ns, {}
            )
            yield from ((record.log_time_ns, message) for record, message in messages)

    def iter_camera_messages(self) -> Iterator[CameraMessage]:
        """Yield the cameras' messages in the selected time range, without the stride.

        Each camera's first CameraInfo comes first, because it may have been published only once.
        Video packets are decoded to Image messages.
        """
        cameras_by_topic = {topic: camera for camera, topic in self.camera_topics.items()}
        for camera, image_topic in self.camera_topics.items():
            info_topic = get_camera_info_topic(image_topic)
            if (camera_info := self.get_camera_info(camera)) and info_topic not in cameras_by_topic:
                cameras_by_topic[info_topic] = camera
                yield CameraMessage(camera, self.start_ns, camera_info)
        palettes = {self.camera_topics.get("thermal", ""): self._parameters.thermal_palette}
        messages = iter_image_messages(
            self.reader, cameras_by_topic, self.start_ns, self.stop_ns, palettes
        )
        for record, message in messages:
            camera = cameras_by_topic[record.topic]
            if message.__msgtype__ == CAMERA_INFO_TYPE:
                message = self._adapt_camera_info(camera, message)
            yield CameraMessage(camera, record.log_time_ns, message)

    def iter_frame_pairs(
        self,
        rig: CameraRig,
        *,
        should_drop: DropPredicate | None = None,
        on_rig_update: RigCallback | None = None,
    ) -> Iterator[PendingFrame]:
        """Implement `Source.iter_frame_pairs`: the pairs the node would form, after the stride."""
        stem_generator, mask_matcher = StemGenerator(), self.create_mask_matcher()
        pairs = filter(None, self._feed_rig(rig, should_drop, on_rig_update or (lambda _: None)))
        named_pairs = ((stem_generator.make_stem(pair.header.stamp_ns), pair) for pair in pairs)
        for stem, pair in islice(named_pairs, 0, None, self.selection.stride):
            frame = pair.rgb or pair.thermal
            assert frame is not None
            log_time_ns = round(frame.arrival_seconds * NANOSECONDS_PER_SECOND)
            stamp_ns = pair.header.stamp_ns
            mask = mask_matcher.match_mask(stamp_ns, log_time_ns) if mask_matcher else None
            time_seconds = max(self.reader.get_elapsed_seconds(log_time_ns), 0.0)
            yield PendingFrame(stem, time_seconds, pair, mask, rig)

    def _adapt_camera_info(self, camera: Camera, camera_info: Any) -> Any:
        """Make K and D describe the frames, which consumers receive without their topic name."""
        if is_rectified(camera, self.camera_topics[camera], self._parameters.rectified):
            return rectify_camera_info(camera_info)
        return camera_info

    def _feed_rig(
        self, rig: CameraRig, should_drop: DropPredicate | None, on_rig_update: RigCallback
    ) -> Iterator[FramePair | None]:
        """Replay the messages and the node's timer into `rig`, and yield each call's result."""
        next_poll_seconds = self.start_time

        def advance_timer(until_seconds: float) -> Iterator[FramePair | None]:
            nonlocal next_poll_seconds
            limit_seconds = (
                next_poll_seconds + _MAX_SIMULATED_IDLE_SECONDS + 3 * rig.parameters.camera_timeout
            )
            while next_poll_seconds < min(until_seconds, limit_seconds):
                yield rig.poll_timeouts(next_poll_seconds)
                on_rig_update(next_poll_seconds)
                next_poll_seconds += _TIMER_PERIOD_SECONDS
            next_poll_seconds = max(next_poll_seconds, until_seconds)

        camera_messages = (
            _decompress_message(camera_message, rig.parameters)
            for camera_message in self.iter_camera_messages()
        )
        for camera_message in prefetch_items(camera_messages, _PREFETCH_MESSAGE_COUNT):
            camera, message = camera_message.camera, camera_message.message
            now_seconds = camera_message.log_time_ns / NANOSECONDS_PER_SECOND
            elapsed_seconds = self.reader.get_elapsed_seconds(camera_message.log_time_ns)
            yield from advance_timer(now_seconds)
            if message.__msgtype__ == CAMERA_INFO_TYPE:
                rig.receive_camera_info(camera, message)
            elif not (should_drop and should_drop(camera, elapsed_seconds)):
                pair = rig.receive_image(camera, message, now_seconds)
                if (frame := rig.monitors[camera].last_frame) is not None:
                    self._original_messages.setdefault(frame, message)
                on_rig_update(now_seconds)
                yield pair
        yield from advance_timer(self.end_ns / NANOSECONDS_PER_SECOND)
        on_rig_update(self.end_ns / NANOSECONDS_PER_SECOND)


def _get_palette(camera: Camera, parameters: Parameters) -> Palette | None:
    return parameters.thermal_palette if camera == "thermal" else None


def _decompress_message(camera_message: CameraMessage, parameters: Parameters) -> CameraMessage:
    """Decode a CompressedImage on the prefetch thread. A corrupt one is left for the rig."""
    message = camera_message.message
    if message.__msgtype__ == COMPRESSED_IMAGE_TYPE:
        with suppress(FrameError):
            image = decode_image_message(message, _get_palette(camera_message.camera, parameters))
            message = make_image_message(image, get_header(message))
    return replace(camera_message, message=message)
