"""The tracks and the targets of a run, summarized for the report."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

import cv2
import numpy as np

from rasod_ros.evaluation.results import TargetInterval, TrackHistory, TrackSummary
from rasod_ros.evaluation.thumbnails import encode_thumbnail
from rasod_ros.imaging.types import Image
from rasod_ros.offline.runner import ProcessedFrame
from rasod_ros.tracking.results import TrackedObject
from rasod_ros.utils.percentiles import compute_percentile

_MAX_TRACK_COUNT = 48
_THUMBNAIL_PIXELS = 160
# A thumbnail's side, as a multiple of the longer side of the box, and its minimum in pixels.
_CROP_FACTOR, _MIN_CROP_PIXELS = 1.4, 48


@dataclass
class _TrackState:
    track_id: int
    start_seconds: float
    end_seconds: float = 0.0
    frame_count: int = 0
    temperature_counts: Counter[float] = field(default_factory=Counter)
    max_temperature_c: float | None = None
    thumbnails: dict[str, bytes] = field(default_factory=dict)

    def build_summary(self) -> TrackSummary:
        counts = self.temperature_counts
        return TrackSummary(
            self.track_id,
            self.start_seconds,
            self.end_seconds,
            compute_percentile(counts, 50) if counts else None,
            self.max_temperature_c,
            self.thumbnails,
        )


class TrackRecorder:
    """Counts every track of a continuous source, and retains the 48 longest."""

    def __init__(self) -> None:
        self._tracks: dict[int, _TrackState] = {}
        self._max_object_count = 0
        self._target_intervals: list[TargetInterval] = []
        self._last_target_id: int | None = None
        self._track_ids: set[int] = set()

    def add_frame(self, frame: ProcessedFrame) -> None:
        """Record the tracks and the target of the next `frame`."""
        time_seconds, tracking = frame.pending_frame.time_seconds, frame.tracking
        self._max_object_count = max(self._max_object_count, len(tracking.objects))
        for tracked_object in tracking.objects:
            self._track_ids.add(tracked_object.track_id)
            if tracked_object.visible:
                self._update_track(tracked_object, frame)
        if len(self._tracks) > 4 * _MAX_TRACK_COUNT:
            current_ids = {tracked_object.track_id for tracked_object in tracking.objects}
            retained_ids = current_ids | {track.track_id for track in self._get_longest_tracks()}
            self._tracks = {
                key: track for key, track in self._tracks.items() if key in retained_ids
            }
        if self._last_target_id is not None:
            self._target_intervals[-1].end_seconds = time_seconds
        target_id = tracking.target.track_id if tracking.target else None
        if target_id is not None and target_id != self._last_target_id:
            self._target_intervals.append(TargetInterval(target_id, time_seconds, time_seconds))
        self._last_target_id = target_id

    def build_history(self) -> TrackHistory:
        """Return the history of the frames so far."""
        tracks = sorted(self._get_longest_tracks(), key=lambda track: track.track_id)
        return TrackHistory(
            [track.build_summary() for track in tracks],
            len(self._track_ids),
            self._max_object_count,
            self._target_intervals,
        )

    def _get_longest_tracks(self) -> list[_TrackState]:
        return heapq.nlargest(
            _MAX_TRACK_COUNT, self._tracks.values(), lambda track: track.frame_count
        )

    def _update_track(self, tracked_object: TrackedObject, frame: ProcessedFrame) -> None:
        time_seconds = frame.pending_frame.time_seconds
        track = self._tracks.setdefault(
            tracked_object.track_id, _TrackState(tracked_object.track_id, time_seconds)
        )
        track.end_seconds = time_seconds
        track.frame_count += 1
        if (
            tracked_object.temperature_median_c is not None
            and tracked_object.temperature_max_c is not None
        ):
            track.temperature_counts[round(tracked_object.temperature_median_c, 1)] += 1
            if (
                track.max_temperature_c is None
                or tracked_object.temperature_max_c > track.max_temperature_c
            ):
                track.max_temperature_c = tracked_object.temperature_max_c
        # At each power of 3, so that a thumbnail rarely shows the object entering or leaving.
        if 3**20 % track.frame_count == 0:
            track.thumbnails = _make_thumbnails(tracked_object, frame)


def _make_thumbnails(tracked_object: TrackedObject, frame: ProcessedFrame) -> dict[str, bytes]:
    result, rgb_frame = frame.output.result, frame.output.pair.rgb
    rgb = rgb_frame.image if rgb_frame and not result.inputs.undistorted else result.inputs.rgb
    images = {"RGB": rgb, "thermal": result.inputs.thermal}
    return {
        name: encode_thumbnail(_crop_object(cv2.resize(image, result.size), tracked_object))
        for name, image in images.items()
        if image is not None
    }


def _crop_object(image: Image, tracked_object: TrackedObject) -> Image:
    """Return a square BGR crop of the RGB or gray `image`, with `tracked_object`'s box drawn."""
    left, top, width, height = tracked_object.box
    scale = _THUMBNAIL_PIXELS / max(_CROP_FACTOR * max(width, height), _MIN_CROP_PIXELS)
    box_left, box_top = (
        (_THUMBNAIL_PIXELS - scale * dimension) / 2 for dimension in (width, height)
    )
    matrix = np.array([[scale, 0, box_left - scale * left], [0, scale, box_top - scale * top]])
    crop = cv2.warpAffine(image, matrix, (_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    crop = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR if crop.ndim == 3 else cv2.COLOR_GRAY2BGR)
    box = [round(value) for value in (box_left, box_top, scale * width, scale * height)]
    return cv2.rectangle(crop, box, (60, 255, 120))
