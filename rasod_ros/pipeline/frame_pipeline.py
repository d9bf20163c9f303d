"""Inference, camera health and target tracking for one frame pair."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.thermal_layout import ThermalPlanes
from rasod_ros.imaging.types import Array, Camera, get_image_size
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.camera_selection import detect_with_single_camera
from rasod_ros.pipeline.stream_clock import StreamClock
from rasod_ros.registration.check import AlignmentAssessment, AlignmentState
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.result import Reliability, Result
from rasod_ros.sensors.depth_buffer import DepthBuffer
from rasod_ros.sensors.frames import FramePair
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.tracking.results import TrackedObject, TrackingResult
from rasod_ros.tracking.tracker import Tracker


@dataclass(frozen=True)
class FrameOutput:
    """A frame pair with its inference result and the camera statuses for that frame."""

    pair: FramePair
    result: Result
    camera_statuses: dict[Camera, Status]
    """Each status has the keys `reliability` and `calibrated`."""
    alignment_status: Status
    get_tracking: Callable[[], TrackingResult]
    """Advances the tracker to this frame on the first call, and caches the result."""
    ray_warning: str = ""
    """Why the RGB camera's geometry is unknown; empty if it is known."""

    @property
    def tracking(self) -> TrackingResult:
        """The tracks and the target. Frames must be accessed in order, but may be skipped."""
        return self.get_tracking()

    def get_camera_model(self, camera_models: CameraModels) -> CameraModel | None:
        """Return the model in `camera_models` that describes the output maps, or None.

        Until the first RGB frame the maps are in the thermal view, and no model applies.
        """
        camera_model = camera_models.rgb
        return camera_model if camera_model and camera_model.size == self.pair.rgb_size else None

    def compute_target_ray(self, camera_models: CameraModels, *, undistorted: bool) -> Array | None:
        """Return the unit vector to the target in the RGB optical frame.

        Return None if there is no target or no camera model. `undistorted` states whether the
        output maps are already undistorted.
        """
        camera_model, target = self.get_camera_model(camera_models), self.tracking.target
        if camera_model is None or target is None:
            return None
        return camera_model.compute_ray(target.centre, self.result.size, undistorted=undistorted)

    def get_statuses(self) -> dict[str, Status]:
        """Return the statuses of `saliency/reliability`."""
        tracking = self.tracking
        target = tracking.target
        values: dict[str, object] = {
            "present": target is not None,
            "objects": len(tracking.objects),
        }
        if target is not None:
            values |= _get_target_values(target)
            if self.ray_warning or self.pair.rgb_size is None:
                values["ray withheld"] = self.ray_warning or "no RGB frame was received"
        elif tracking.reason:
            values["reason"] = tracking.reason
        return {
            "rgb": self.camera_statuses["rgb"],
            "thermal": self.camera_statuses["thermal"],
            "target": Status(DiagnosticLevel.OK, "present" if target else "none", values),
            "alignment": self.alignment_status,
        }


def _get_target_values(target: TrackedObject) -> dict[str, object]:
    x, y = target.centre
    values: dict[str, object] = {
        "x": round(x, 1),
        "y": round(y, 1),
        "score": round(target.score, 3),
    }
    values |= {"id": target.track_id, "visible": target.visible}
    measurements = {
        "temperature_median_c": target.temperature_median_c,
        "temperature_max_c": target.temperature_max_c,
        "distance_m": target.distance_m,
    }
    return values | {
        key: round(value, 2) for key, value in measurements.items() if value is not None
    }


def run_detector(
    detector: Detector,
    pair: FramePair,
    camera_models: CameraModels,
    parameters: Parameters,
    assessment: AlignmentAssessment,
) -> Result:
    """Run `detector` on `pair`, using `camera_models` only if `parameters.undistort` is set.

    `assessment` may correct the alignment or exclude one camera. The reliability of a stale frame
    is 0, whatever its image shows.
    """
    rgb, thermal = (frame.image if frame else None for frame in (pair.rgb, pair.thermal))
    camera_models = camera_models if parameters.undistort else CameraModels()
    if assessment.state is AlignmentState.MISALIGNED and rgb is not None and thermal is not None:
        result = detect_with_single_camera(
            detector,
            rgb,
            thermal,
            camera_models,
            wiring_fault=assessment.wiring_fault,
            min_reliability=parameters.reliability_warn,
        )
    else:
        result = detector.detect_normalized(
            rgb, thermal, size=pair.rgb_size, lenses=camera_models, alignment=assessment.correction
        )
    # The rig never pairs a stale frame with a fresh one.
    if any(frame and frame.is_stale for frame in (pair.rgb, pair.thermal)):
        result.reliability = Reliability(0.0, 0.0)
    return result


class FramePipeline:
    """Stateful post-processing of the results for the pairs of `rig`, in frame order."""

    def __init__(self, rig: CameraRig) -> None:
        self.rig = rig
        self._tracker, self._clock = Tracker.from_parameters(rig.parameters), StreamClock()
        self.depth_buffer = DepthBuffer()
        self._ignore_mask_geometry: tuple[object, ...] = ()

    def update_camera_health(
        self, pair: FramePair, result: Result, alignment_status: Status
    ) -> FrameOutput:
        """Feed the reliabilities in `result` to the rig's monitors, and return their statuses."""
        camera_statuses = {}
        for camera, monitor in self.rig.monitors.items():
            reliability = getattr(result.reliability, camera)
            input_image = getattr(result.inputs, camera)
            monitor.reliability_monitor.calibration_warning = result.calibration_warning
            if input_image is not None and not getattr(pair, camera).is_stale:
                monitor.reliability_monitor.update_reliability(
                    reliability, input_image, pair.time_seconds, self.rig.parameters
                )
            status = monitor.get_health_state(pair.time_seconds)
            if input_image is None and getattr(pair, camera) is not None:
                monitor.reliability_monitor.reliability = 0.0
                status = status.add_warning("not used, because the cameras are misaligned")
            elif input_image is None and status.level in (
                DiagnosticLevel.OK,
                DiagnosticLevel.STALE,
            ):
                status = status.add_warning("no frame for this output")
            camera_statuses[camera] = replace(
                status,
                values={"reliability": round(reliability, 4), "calibrated": result.calibrated},
                hardware_id=monitor.hardware_id,
            )
        self._update_thermal_ignore_mask(pair, result)
        time_seconds = self._clock.advance_time(pair)
        return FrameOutput(
            pair,
            result,
            camera_statuses,
            alignment_status,
            get_tracking=cache(lambda: self._track_objects(pair, result, time_seconds)),
            ray_warning=self.rig.get_geometry_warning("rgb"),
        )

    def _track_objects(
        self, pair: FramePair, result: Result, time_seconds: float
    ) -> TrackingResult:
        self._tracker.parameters = self.rig.parameters
        thermal = None
        if frame := pair.thermal:
            thermal = ThermalPlanes(frame.image, frame.radiometric, frame.kelvin_per_count, (0, 0))
        camera_models, geometry_warning = self.rig.camera_models, ""
        if camera_models.rgb is None or camera_models.rgb.size != pair.rgb_size:
            geometry_warning = self.rig.get_geometry_warning("rgb") or "the RGB size has changed"
        depth = self.depth_buffer.find_depth(pair.header, result.size, geometry_warning)
        return self._tracker.update(
            result, time_seconds, thermal=thermal, depth=depth, camera_models=camera_models
        )

    def _update_thermal_ignore_mask(self, pair: FramePair, result: Result) -> None:
        """Map `ignore_mask` to the thermal view whenever the alignment or a frame size changes."""
        ignore_mask = self._tracker.ignore_mask
        if ignore_mask is None or pair.thermal is None or result.inputs.thermal is None:
            return
        geometry = result.alignment, pair.rgb_size, get_image_size(pair.thermal.image)
        if geometry != self._ignore_mask_geometry:
            self._ignore_mask_geometry = geometry
            normalizer = self.rig.monitors["thermal"].thermal_normalizer
            normalizer.ignore_mask = ignore_mask.warp_to_thermal(*geometry)
