"""The two-camera rig, which converts messages to frame pairs and statuses without ROS."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rasod_ros.errors import FrameError
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.types import CAMERAS, Camera, Size, get_image_size, get_other_camera
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.camera_geometry import CameraGeometry
from rasod_ros.sensors.camera_monitor import CameraMonitor
from rasod_ros.sensors.frames import CameraFrame, FramePair, Header
from rasod_ros.sensors.matching import GreedyMatcher, Matcher
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.sensors.synchronizer import FrameSynchronizer, StampFault


class CameraRig:
    """Both cameras' monitors and their synchronizer.

    Args:
        parameters: The node's parameters.
        now_seconds: The start time. Like every `now_seconds` of this class, it is on the
            receiver's clock, which may be simulated time or a bag's recording time.
        matcher_factory: Creates the synchronizer's stamp matcher.
        available_cameras: The cameras that the source has. With only one, frames are emitted
            without waiting for the other.
        is_live: Whether the outputs are needed in real time, so that `max_delay` applies.
    """

    def __init__(
        self,
        parameters: Parameters,
        now_seconds: float,
        matcher_factory: Callable[[], Matcher] = GreedyMatcher,
        *,
        available_cameras: Collection[Camera] = CAMERAS,
        is_live: bool = True,
    ) -> None:
        self.parameters = parameters
        self.monitors = {
            camera: CameraMonitor(camera, parameters, now_seconds) for camera in CAMERAS
        }
        self._is_single_camera = len(available_cameras) == 1
        self._geometries = {camera: CameraGeometry() for camera in CAMERAS}
        self._synchronizer = FrameSynchronizer(parameters, matcher_factory, is_live=is_live)
        self._now_seconds = now_seconds

    @property
    def camera_models(self) -> CameraModels:
        """The models of the latest normalized frames."""
        return CameraModels(self._geometries["rgb"].model, self._geometries["thermal"].model)

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply the dynamic values of `parameters` to the monitors and the synchronizer."""
        self.parameters = parameters
        self._synchronizer.set_parameters(parameters)
        for monitor in self.monitors.values():
            monitor.parameters = parameters

    def receive_image(
        self, camera: Camera, message: Any, now_seconds: float, *, needs_pixels: bool = True
    ) -> FramePair | None:
        """Process an Image or CompressedImage `message` of `camera`, and return any ready pair.

        An invalid message raises no exception; the camera's status reports it. Without
        `needs_pixels`, the frame is monitored and paired, but may not be decoded.
        """
        self._advance_clock(now_seconds)
        # A stamp offset is classified by the motion in consecutive images.
        needs_pixels |= bool(self._synchronizer.offset_estimator.residual_seconds)
        frame = None if needs_pixels else self.monitors[camera].skip_image(message, now_seconds)
        frame = frame or self._decode_frame(camera, message, now_seconds)
        if frame is None:
            return None
        if self._is_single_camera:
            return self._synchronizer.emit_single_frame(frame, now_seconds)
        if not self.monitors[camera].is_frozen:
            self._synchronizer.measure_delay(frame)
        for monitor in self.monitors.values():
            monitor.is_late = monitor.camera == self._synchronizer.late_camera
        if self._is_excluded(camera, now_seconds):
            self._synchronizer.mark_camera_unavailable(camera, now_seconds)
            return self._synchronizer.poll_timeouts(now_seconds)
        pair = self._synchronizer.add_frame(frame)
        return pair and pair.without_stale_frame()

    def receive_paired_images(
        self,
        messages: Mapping[Camera, Any],
        header: Header,
        rgb_size: Size | None,
        now_seconds: float,
    ) -> FramePair | None:
        """Process image `messages` that are paired already, such as those of a dataset.

        Returns:
            Their pair, with `header` and `rgb_size`; None if `messages` is empty.

        Raises:
            FrameError: A message is invalid.
        """
        frames: dict[Camera, CameraFrame] = {}
        for camera, message in messages.items():
            if (frame := self._decode_frame(camera, message, now_seconds)) is None:
                raise FrameError(self.monitors[camera].last_rejection_reason)
            frames[camera] = frame
        if not frames:
            return None
        pair = self._synchronizer.make_presynchronized_pair(frames, header, rgb_size, now_seconds)
        return pair.without_stale_frame()

    def receive_camera_info(self, camera: Camera, message: Any) -> None:
        """Set the model of `camera` from a CameraInfo `message`, or to None if it is invalid."""
        self._geometries[camera].set_camera_info(message)

    def get_geometry_warning(self, camera: Camera) -> str:
        """Return why `camera` has no model; empty if it has one."""
        return self._geometries[camera].warning

    def get_camera_info_fault(self, camera: Camera) -> str:
        """Return a warning if the CameraInfo of `camera` is wrong, or is needed and missing."""
        geometry = self._geometries[camera]
        if self.monitors[camera].last_frame is None or not geometry.warning:
            return ""
        if self.parameters.undistort and self.parameters.rectified not in (camera, "both"):
            return f"undistort is set, but {camera} is not undistorted: {geometry.warning}"
        return geometry.warning if geometry.contradicts_frames else ""

    def poll_timeouts(self, now_seconds: float) -> FramePair | None:
        """Return a single-camera pair if the other camera has timed out by `now_seconds`.

        Call this several times per second.
        """
        self._advance_clock(now_seconds)
        return self._synchronizer.poll_timeouts(now_seconds)

    def get_statuses(self, now_seconds: float) -> dict[str, Status]:
        """Return the `rgb`, `thermal` and `sync` statuses at `now_seconds`."""
        self._advance_clock(now_seconds)
        statuses: dict[str, Status] = {}
        for camera, monitor in self.monitors.items():
            status = monitor.get_status(now_seconds)
            statuses[camera] = status.add_warning(self.get_camera_info_fault(camera))
        sync_status = self._synchronizer.get_status()
        if all(monitor.is_timed_out(now_seconds) for monitor in self.monitors.values()):
            sync_status = Status(DiagnosticLevel.STALE, "no frames to pair", sync_status.values)
        return statuses | {"sync": sync_status}

    @property
    def is_debouncing(self) -> bool:
        """Whether a camera's reliability has just crossed its threshold."""
        return any(
            monitor.reliability_monitor.is_debouncing(self._now_seconds)
            for monitor in self.monitors.values()
        )

    def get_stamp_fault(self) -> StampFault | None:
        """Return the synchronizer's current stamp fault, if any."""
        return self._synchronizer.get_stamp_fault()

    def set_ros_clock_offset(self, offset_seconds: float) -> None:
        """State that ROS time, the clock of true stamps, is `now_seconds` plus `offset_seconds`."""
        self._synchronizer.offset_estimator.receiver_clock_offset_seconds = offset_seconds

    def reset_clock(self, now_seconds: float) -> None:
        """Set the clock to `now_seconds` without counting the difference as elapsed time."""
        self._synchronizer.handle_clock_jump()
        for monitor in self.monitors.values():
            monitor.shift_clock(now_seconds - self._now_seconds)
        self._now_seconds = now_seconds

    def _decode_frame(self, camera: Camera, message: Any, now_seconds: float) -> CameraFrame | None:
        monitor = self.monitors[camera]
        if (frame := monitor.receive_image(message, now_seconds)) is not None:
            self._geometries[camera].set_frame_size(get_image_size(frame.image), monitor.crop_rows)
        return frame

    def _is_excluded(self, camera: Camera, now_seconds: float) -> bool:
        """Return whether `camera` is stale while the other is fresh.

        Without a fresh camera, stale frames are processed, and their reliability is 0.
        """
        monitor, other_monitor = self.monitors[camera], self.monitors[get_other_camera(camera)]
        change_lag_seconds = other_monitor.last_change_seconds - monitor.last_change_seconds
        # In a static scene, the other camera is about to be frozen as well.
        is_first_to_freeze = (
            monitor.is_frozen and change_lag_seconds > self.parameters.frozen_after / 2
        )
        return (
            (is_first_to_freeze or monitor.is_late)
            and other_monitor.last_frame is not None
            and not (other_monitor.is_stale or other_monitor.is_timed_out(now_seconds))
        )

    def _advance_clock(self, now_seconds: float) -> None:
        # Simulated time is 0 until the first /clock message, and that jump is not an outage.
        is_clock_unset = self._now_seconds == 0 and not any(
            monitor.last_frame for monitor in self.monitors.values()
        )
        if now_seconds < self._now_seconds or is_clock_unset:
            self.reset_clock(now_seconds)
        self._now_seconds = now_seconds
