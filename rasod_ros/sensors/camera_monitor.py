"""Decoding and health monitoring of one camera's stream."""

import math
from dataclasses import replace
from enum import Enum
from typing import Any

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import Camera, Image, get_image_size
from rasod_ros.imaging.video_decoding import VideoDecoder, get_message_encoding
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.frames import CameraFrame, Header, get_stamp_ns
from rasod_ros.sensors.message_summary import MessageSummary, summarize_message
from rasod_ros.sensors.period import FramePeriodEstimator
from rasod_ros.sensors.reliability import ReliabilityMonitor
from rasod_ros.sensors.status import DiagnosticLevel, Status

STATE_KEY = "state"
"""The diagnostic key whose value is that of a `CameraState`."""

# The status reports a rejected frame for this long.
_REJECTION_REPORT_SECONDS = 2.0
# The minimum repeat count of a frozen camera. A Lepton sends each image three times.
_MIN_FROZEN_REPEAT_COUNT = 4


class CameraState(Enum):
    """A camera's health. The values are published in `/diagnostics` under `STATE_KEY`."""

    HEALTHY = "healthy"
    UNCALIBRATED = "uncalibrated"
    """Frames arrive, but the model cannot estimate their reliability."""
    WAITING = "waiting"
    """No frame has arrived, and the timeout has not expired."""
    NO_FRAMES = "no_frames"
    """The timeout expired before the first frame."""
    STOPPED = "stopped"
    """The timeout expired after at least one frame."""
    ALL_REJECTED = "all_rejected"
    """Messages arrive, but none within the timeout was valid."""
    FRAME_REJECTED = "frame_rejected"
    """A recent message was invalid."""
    FROZEN = "frozen"
    LATE = "late"
    """Frames lag those of the other camera by more than `max_delay`."""
    UNRELIABLE = "unreliable"

    @property
    def is_silent(self) -> bool:
        """Whether the camera timed out because no messages arrive."""
        return self in (CameraState.NO_FRAMES, CameraState.STOPPED)


# Each state's level and message template.
_STATE_DIAGNOSTICS = {
    CameraState.HEALTHY: (DiagnosticLevel.OK, "healthy"),
    CameraState.UNCALIBRATED: (DiagnosticLevel.OK, "live; {calibration}"),
    CameraState.WAITING: (DiagnosticLevel.STALE, "waiting for the first frame"),
    CameraState.NO_FRAMES: (DiagnosticLevel.ERROR, "no frames yet"),
    CameraState.STOPPED: (DiagnosticLevel.ERROR, "stopped: no frames"),
    CameraState.ALL_REJECTED: (DiagnosticLevel.ERROR, "every frame is refused: {reason}"),
    CameraState.FRAME_REJECTED: (DiagnosticLevel.WARN, "a frame was refused: {reason}"),
    CameraState.FROZEN: (DiagnosticLevel.WARN, "frozen: the image repeats"),
    CameraState.LATE: (DiagnosticLevel.WARN, "late: frames lag by more than max_delay"),
    CameraState.UNRELIABLE: (DiagnosticLevel.WARN, "unreliable: {degradation}"),
}


class CameraMonitor:
    """Converts the messages of `camera` to frames, and tracks its health.

    Each `now_seconds` is a time on the receiver's clock. The constructor's starts the timeout for
    the first frame.
    """

    def __init__(self, camera: Camera, parameters: Parameters, now_seconds: float) -> None:
        self.camera: Camera = camera
        self.parameters = parameters
        self.reliability_monitor = ReliabilityMonitor()
        self.last_frame: CameraFrame | None = None
        self.last_change_seconds = now_seconds
        """The arrival time of the last frame that differed from its predecessor."""
        self.is_late = False
        """Whether the frames are too old to use. The rig sets it."""
        self.rejected_count = 0
        self.last_rejection_reason = ""
        self.crop_rows = (0, 0)
        """The number of rows removed at the top and at the bottom of the last frame."""
        self.thermal_normalizer = ThermalNormalizer.from_parameters(parameters)
        self._video_decoder = VideoDecoder()
        self._last_arrival_seconds = now_seconds
        self._last_rejection_seconds = -math.inf
        self._period_estimator = FramePeriodEstimator(window_length=30)
        self._last_raw_image: Image | None = None
        self._frame_count = self._repeat_count = 0
        self._encoding = ""
        self._last_summary: MessageSummary | None = None

    def receive_image(self, message: Any, now_seconds: float) -> CameraFrame | None:
        """Decode and normalize an Image, CompressedImage or video packet `message`.

        Returns:
            The frame, or None if a video frame is incomplete or `message` is invalid. In that
            case `last_rejection_reason` holds the cause.
        """
        self._encoding = get_message_encoding(message)[:60]
        self._last_summary = summarize_message(message)
        radiometric, kelvin_per_count = None, 0.0
        try:
            if (message := self._video_decoder.unpack_message(message)) is None:
                return None
            if self.camera == "rgb":
                raw_image = decode_image_message(message)
                image = normalize_rgb(raw_image)
            else:
                raw_image = decode_image_message(message, self.parameters.thermal_palette)
                planes = self.thermal_normalizer.crop_image(raw_image)
                image = self.thermal_normalizer.normalize_planes(planes)
                # Counters in the telemetry rows keep changing while the image is frozen.
                raw_image, radiometric, kelvin_per_count, self.crop_rows = planes
        except (FrameError, cv2.error) as error:
            self.rejected_count += 1
            self.last_rejection_reason = " ".join(str(error).split())
            self._last_rejection_seconds = now_seconds
            return None
        if self._last_raw_image is not None and _is_bitwise_equal(raw_image, self._last_raw_image):
            self._repeat_count += 1
        else:
            self._repeat_count, self.last_change_seconds = 0, now_seconds
        self._count_frame(now_seconds)
        header = Header(get_stamp_ns(message), message.header.frame_id)
        self._last_raw_image = raw_image
        self.last_frame = CameraFrame(
            self.camera,
            self._frame_count,
            header,
            now_seconds,
            image,
            is_stale=self.is_stale,
            radiometric=radiometric,
            kelvin_per_count=kelvin_per_count,
            decoded_image=raw_image,
        )
        return self.last_frame

    def skip_image(self, message: Any, now_seconds: float) -> CameraFrame | None:
        """Count `message` as a frame without decoding it, if it continues a healthy stream.

        Returns:
            A frame whose `is_decoded` is False; or None if the health depends on the pixels, in
            which case `message` must be passed to `receive_image`.
        """
        summary, previous_summary = summarize_message(message), self._last_summary
        if (
            self.last_frame is None
            or self._repeat_count
            or now_seconds - self._last_rejection_seconds < _REJECTION_REPORT_SECONDS
            or not (summary and previous_summary and summary.is_successor_of(previous_summary))
        ):
            return None
        self._last_summary, self.last_change_seconds = summary, now_seconds
        self._count_frame(now_seconds)
        self.thermal_normalizer.skip_image()
        self.last_frame = replace(
            self.last_frame,
            sequence_number=self._frame_count,
            header=Header(get_stamp_ns(message), message.header.frame_id),
            arrival_seconds=now_seconds,
            is_stale=self.is_stale,
            is_decoded=False,
        )
        return self.last_frame

    def shift_clock(self, offset_seconds: float) -> None:
        """Add `offset_seconds` to the stored times, so that a clock jump causes no timeout."""
        self._last_arrival_seconds += offset_seconds
        self._last_rejection_seconds += offset_seconds
        self.last_change_seconds += offset_seconds

    @property
    def hardware_id(self) -> str:
        """The `frame_id` of the last frame, or else the camera's name."""
        return (self.last_frame.header.frame_id if self.last_frame else "") or self.camera

    @property
    def is_frozen(self) -> bool:
        """Whether the frames have been identical for at least `frozen_after` seconds."""
        unchanged_seconds = self._last_arrival_seconds - self.last_change_seconds
        return (
            self._repeat_count >= _MIN_FROZEN_REPEAT_COUNT
            and 0 < self.parameters.frozen_after <= unchanged_seconds
        )

    @property
    def is_stale(self) -> bool:
        """Whether frames arrive that do not show the present: the camera is frozen or late."""
        return self.is_frozen or self.is_late

    def is_timed_out(self, now_seconds: float) -> bool:
        """Return whether no valid frame arrived within the timeout before `now_seconds`.

        The timeout is twice `camera_timeout`, or longer for a low-rate camera.
        """
        timeout_seconds = self._period_estimator.compute_timeout(2 * self.parameters.camera_timeout)
        return now_seconds - self._last_arrival_seconds > timeout_seconds

    def get_health_state(self, now_seconds: float) -> Status:
        """Return the level, message and `CameraState` at `now_seconds`, without statistics."""
        state = self._classify_health(now_seconds)
        level, template = _STATE_DIAGNOSTICS[state]
        message = template.format(
            reason=self.last_rejection_reason,
            degradation=self.reliability_monitor.degradation_label,
            calibration=self.reliability_monitor.calibration_warning,
        )
        return Status(level, message, hardware_id=self.hardware_id, state=state)

    def get_status(self, now_seconds: float) -> Status:
        """Return the camera's `/diagnostics` status at `now_seconds`."""
        is_live = not self.is_timed_out(now_seconds)
        is_fresh = is_live and not self.is_stale
        reliability = self.reliability_monitor.reliability or 0.0
        last_frame = self.last_frame
        values = {
            "reliability": round(reliability, 3) if is_fresh else 0.0,
            "calibrated": not self.reliability_monitor.calibration_warning,
            "rate Hz": round(self._period_estimator.rate_hz, 1) if is_live else 0.0,
            "age s": round(now_seconds - self._last_arrival_seconds, 3),
            "encoding": self._encoding,
            "size": "{}x{}".format(*get_image_size(last_frame.image)) if last_frame else "",
            "frames": self._frame_count,
            "refused": self.rejected_count,
            "last refusal": self.last_rejection_reason,
            STATE_KEY: self._classify_health(now_seconds).value,
        }
        return replace(self.get_health_state(now_seconds), values=values)

    def _count_frame(self, now_seconds: float) -> None:
        if self.last_frame is not None and now_seconds >= self._last_arrival_seconds:
            self._period_estimator.add_interval(now_seconds - self._last_arrival_seconds)
        self._frame_count += 1
        self._last_arrival_seconds = now_seconds

    def _classify_health(self, now_seconds: float) -> CameraState:
        recently_rejected = now_seconds - self._last_rejection_seconds < _REJECTION_REPORT_SECONDS
        if self.is_timed_out(now_seconds):
            if recently_rejected:
                return CameraState.ALL_REJECTED
            return CameraState.STOPPED if self.last_frame else CameraState.NO_FRAMES
        if self.is_frozen:
            return CameraState.FROZEN
        if self.is_late:
            return CameraState.LATE
        if recently_rejected:
            return CameraState.FRAME_REJECTED
        if self.reliability_monitor.degradation_label:
            return CameraState.UNRELIABLE
        if self.last_frame is None:
            return CameraState.WAITING
        if self.reliability_monitor.calibration_warning:
            return CameraState.UNCALIBRATED
        return CameraState.HEALTHY


def _is_bitwise_equal(first: Image, second: Image) -> bool:
    """Compare the images' bytes, so that NaN equals NaN."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    # Sensor noise makes the middle row differ, which avoids the full comparison.
    middle_row = len(first) // 2
    return first[middle_row].tobytes() == second[middle_row].tobytes() and np.array_equal(
        first.view(np.uint8), second.view(np.uint8)
    )
