"""The Python API for tracks: one `Tracker` follows the objects of one stream."""

import math
from typing import Any

import cv2
from msgspec.structs import asdict

from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.ignore_mask import IgnoreMask
from rasod_ros.imaging.thermal_layout import ThermalCropper, ThermalPlanes
from rasod_ros.imaging.types import CAMERAS, Image, Size
from rasod_ros.parameters import Parameters, load_parameters
from rasod_ros.runtime.regions import convert_to_pixel, find_regions
from rasod_ros.runtime.result import Result
from rasod_ros.tracking.camera_motion import CameraMotionEstimator
from rasod_ros.tracking.depth import DepthMeter
from rasod_ros.tracking.results import Box3D, TrackedObject, TrackingResult, Vector3
from rasod_ros.tracking.selection import TargetCandidate, TargetSelector, compute_priority
from rasod_ros.tracking.temperature import TemperatureMeter
from rasod_ros.tracking.track import FrameContext, Track, compute_smoothing_weight
from rasod_ros.tracking.track_manager import TrackManager


class Tracker:
    """Tracks the objects in consecutive results of a `Detector`, and selects a target.

    It is not thread-safe.

    Args:
        settings: Node parameters by name, such as `target_selection="warmest"`.

    Raises:
        SettingsError: A name or value in `settings`, or the `ignore_mask` file, is invalid.
    """

    def __init__(self, **settings: Any) -> None:
        self.parameters = parameters = load_parameters(**settings)
        self.ignore_mask = IgnoreMask(parameters.ignore_mask) if parameters.ignore_mask else None
        self._cropper = ThermalCropper(
            (parameters.thermal_crop_top, parameters.thermal_crop_bottom)
        )
        self._motion_estimator = CameraMotionEstimator()
        self._track_manager, self._selector = TrackManager(), TargetSelector()
        self._previous_seconds = -math.inf

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> "Tracker":
        """Create a tracker that behaves as the node does with `parameters`."""
        return cls(**asdict(parameters))

    def configure(self, **settings: Any) -> None:
        """Change dynamic parameters, such as `target_id`, from the next frame on."""
        self.parameters = load_parameters(**asdict(self.parameters) | settings)

    def update(
        self,
        result: Result,
        time_seconds: float,
        *,
        thermal: Image | ThermalPlanes | None = None,
        depth: Image | None = None,
        camera_models: CameraModels | None = None,
    ) -> TrackingResult:
        """Advance to the frame of `result`, and return its objects and the target.

        Args:
            result: The detector's output.
            time_seconds: The frame's time on any clock. A step back, or a gap of more than 3 s,
                ends all tracks.
            thermal: The raw thermal image that the detector received, for temperatures.
            depth: H×W uint16 millimeters or float meters, registered to the RGB image.
            camera_models: The RGB model is needed for 3D, and both if the frame was undistorted.

        Raises:
            FrameError: `depth` has an unsupported dtype or shape, or another aspect ratio than RGB.
        """
        parameters, camera_models = self.parameters, camera_models or CameraModels()
        undistorted = parameters.undistort or result.inputs.undistorted
        temperature_meter = self._make_temperature_meter(
            result, thermal, camera_models.thermal if undistorted else None
        )
        depth_meter = None
        if depth is not None and camera_models.rgb is not None:
            depth_meter = DepthMeter(depth, camera_models.rgb, result.size, undistorted=undistorted)
        frame = FrameContext(
            time_seconds - self._previous_seconds,
            frozenset(
                camera
                for camera in CAMERAS
                if (reliability := getattr(result.reliability, camera)) > 0
                and reliability >= parameters.reliability_warn
            ),
            parameters.mask_threshold,
        )
        self._previous_seconds = time_seconds
        tracks = self._update_tracks(result, frame)
        objects = [
            _measure_track(track, result.size, temperature_meter, depth_meter) for track in tracks
        ]
        has_depth = depth_meter is not None
        if not frame.cameras:
            return TrackingResult(objects, None, "no camera is reliable", has_depth)
        candidates = [
            _make_candidate(track, tracked_object, frame)
            for track, tracked_object in zip(tracks, objects, strict=True)
        ]
        target_id, reason = self._selector.select_target(
            candidates, math.inf if frame.is_first else frame.interval_seconds, parameters
        )
        target = next((candidate for candidate in objects if candidate.track_id == target_id), None)
        return TrackingResult(objects, target, reason, has_depth)

    def _update_tracks(self, result: Result, frame: FrameContext) -> list[Track]:
        """Return the tracks to report, in descending order of priority."""
        saliency = foreground = result.coarse_saliency
        if self.ignore_mask is not None:
            saliency = self.ignore_mask.fill_ignored(saliency, 0)
            # The robot's own body does not move in the image when the camera does.
            foreground = self.ignore_mask.fill_ignored(saliency, 1)
        regions = find_regions(
            saliency, threshold=frame.mask_threshold, min_area=self.parameters.min_object_area
        )
        camera_motion = self._motion_estimator.estimate_motion(result, foreground)
        tracks = self._track_manager.update_tracks(regions, result.inputs, frame, camera_motion)
        thermal = result.inputs.thermal
        mean_level = math.nan if thermal is None else cv2.mean(thermal)[0]
        for track in tracks:
            if track.is_visible:
                priority = compute_priority(track, mean_level)
                weight = compute_smoothing_weight(frame.interval_seconds) if track.priority else 1
                track.priority += weight * (priority - track.priority)
        return sorted(tracks, key=lambda track: -track.priority)

    def _make_temperature_meter(
        self,
        result: Result,
        thermal: Image | ThermalPlanes | None,
        camera_model: CameraModel | None,
    ) -> TemperatureMeter | None:
        # A thermal frame that is stale, or skipped as misaligned, does not show these objects.
        if thermal is None or result.inputs.thermal is None or not result.reliability.thermal:
            return None
        planes = thermal if isinstance(thermal, ThermalPlanes) else self._cropper(thermal)
        kelvin_per_count = self.parameters.thermal_kelvin_per_count or planes.kelvin_per_count
        if planes.radiometric is None or not kelvin_per_count:
            return None
        kelvin_offset = self.parameters.thermal_kelvin_offset
        return TemperatureMeter(
            planes.radiometric, result, camera_model, kelvin_per_count, kelvin_offset
        )


def _measure_track(
    track: Track,
    frame_size: Size,
    temperature_meter: TemperatureMeter | None,
    depth_meter: DepthMeter | None,
) -> TrackedObject:
    """Describe `track` in the current frame, and store any temperature in it."""
    assert track.track_id is not None
    region = track.detection.region
    left, top, width, height = region.get_box(frame_size)
    temperatures_c: tuple[float | None, float | None] = (None, None)
    geometry: tuple[Vector3 | None, Box3D | None] = (None, None)
    centre = convert_to_pixel(track.centroid, frame_size)
    if not track.is_visible:
        shift = track.centroid - region.centroid
        left, top = left + shift.real * frame_size[0], top + shift.imag * frame_size[1]
    if track.is_visible and temperature_meter:
        temperatures_c = temperature_meter.measure_region(region)
        if temperatures_c[0] is not None:
            track.temperature_c = temperatures_c[0]
    if track.is_visible and depth_meter:
        geometry = depth_meter.measure_region(region, centre)
    return TrackedObject(
        (left, top, width, height),
        centre,
        region.score,
        region.area,
        track.track_id,
        track.is_visible,
        *temperatures_c,
        *geometry,
    )


def _make_candidate(
    track: Track, tracked_object: TrackedObject, frame: FrameContext
) -> TargetCandidate:
    thermal_level = track.appearance[-1]
    return TargetCandidate(
        track_id=tracked_object.track_id,
        is_eligible=track.is_visible and frame.is_confident(track.detection.region),
        priority=track.priority,
        temperature_c=track.temperature_c,
        thermal_level=None if math.isnan(thermal_level) else thermal_level,
        distance_m=tracked_object.distance_m,
        is_visible=track.is_visible,
    )
