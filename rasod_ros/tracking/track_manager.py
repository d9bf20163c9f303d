"""The life cycle of all tracks of a stream: prediction, update, creation and deletion."""

import itertools
import math
from functools import partial

import cv2

from rasod_ros.imaging.types import Matrix
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.runtime.regions import Region
from rasod_ros.tracking.association import associate_detections
from rasod_ros.tracking.box_filter import make_motion_model
from rasod_ros.tracking.track import Detection, FrameContext, Track

# A region that is not confident is noise unless it covers this fraction of the frame.
_MIN_FAINT_AREA = 0.001
# Bounds the time per frame on a noisy map. The regions with the least saliency are dropped.
_MAX_REGION_COUNT = 100


class TrackManager:
    """Maintains the tracks of one stream. IDs start at 1 and are never reused."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._track_ids = itertools.count(1)

    def update_tracks(
        self,
        regions: list[Region],
        inputs: NetworkInput,
        frame: FrameContext,
        camera_motion: Matrix | None,
    ) -> list[Track]:
        """Advance by one `frame`, and return the tracks to report.

        Args:
            regions: The frame's regions, in a map of the size of the images in `inputs`.
            inputs: The images from which appearance is measured.
            frame: If it is a first frame, all previous tracks end.
            camera_motion: The result of `CameraMotionEstimator.estimate_motion`.
        """
        if frame.is_first:
            self._tracks = []
        elif self._tracks:
            motion_model = make_motion_model(frame.interval_seconds, camera_motion)
            for track in self._tracks:
                track.predict(motion_model)
        make_detection = partial(_make_detection, inputs, frame)
        regions = [
            region
            for region in regions
            if region.area >= _MIN_FAINT_AREA or frame.is_confident(region)
        ]
        regions.sort(key=lambda region: -region.score * region.area)
        del regions[_MAX_REGION_COUNT:]
        observations, new_detections = associate_detections(
            self._tracks, list(map(make_detection, regions)), make_detection
        )
        for track in self._tracks:
            if track in observations:
                track.add_observation(observations[track], frame)
            else:
                track.add_miss(frame)
        self._tracks = [track for track in self._tracks if not track.is_expired]
        self._tracks += map(Track, new_detections)
        for track in self._tracks:
            # A first frame, such as a still image, has no history that could confirm a track.
            if track.track_id is None and (
                track.is_confirmed
                or (frame.is_first and frame.is_confident(track.detection.region))
            ):
                track.track_id = next(self._track_ids)
        return [track for track in self._tracks if track.is_reportable]


def _make_detection(inputs: NetworkInput, frame: FrameContext, region: Region) -> Detection:
    color: tuple[float, ...] = (math.nan,) * 3
    thermal_level = math.nan
    if inputs.rgb is not None and "rgb" in frame.cameras:
        color = tuple(cv2.mean(inputs.rgb[region.window], region.mask)[:3])
    if inputs.thermal is not None and "thermal" in frame.cameras:
        thermal_level = cv2.mean(inputs.thermal[region.window], region.mask)[0]
    return Detection(region, (*color, thermal_level))
