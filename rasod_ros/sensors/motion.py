"""Distinguishes a clock offset from latency by correlating the two cameras' motion."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.imaging.types import CAMERAS, Array, Camera
from rasod_ros.sensors.frames import CameraFrame

_THUMBNAIL_SIZE, _GRID_SIZE = (48, 36), (8, 6)
_HISTORY_SECONDS = 12.0
_MAX_HISTORY_LENGTH = 1500
# Motion is the difference between images this far apart.
_STEP_SECONDS = 0.2
_MIN_STEP_COUNT, _MAX_STEP_COUNT = 8, 20
_MIN_CORRELATION, _MIN_CORRELATION_MARGIN = 0.35, 0.2


class _Sample(NamedTuple):
    arrival_seconds: float
    stamp_seconds: float
    thumbnail: Array


class MotionCorrelator:
    """Compares the cameras' motion when they are paired by arrival time and by stamp."""

    def __init__(self) -> None:
        self._samples: dict[Camera, deque[_Sample]] = {
            camera: deque(maxlen=_MAX_HISTORY_LENGTH) for camera in CAMERAS
        }

    def add_frame(self, frame: CameraFrame, stamp_seconds: float) -> None:
        """Record `frame`, whose corrected stamp is `stamp_seconds`."""
        stride = max(len(frame.image) // (2 * _THUMBNAIL_SIZE[1]), 1)
        image = frame.image[::stride, ::stride]
        gray = image[..., 1] if image.ndim == 3 else image
        thumbnail = cv2.resize(gray, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        samples = self._samples[frame.camera]
        samples.append(_Sample(frame.arrival_seconds, stamp_seconds, thumbnail))
        while samples[0].arrival_seconds < frame.arrival_seconds - _HISTORY_SECONDS:
            samples.popleft()

    def is_simultaneous_by_arrival(self) -> bool | None:
        """Return True for a clock offset, False for latency, and None without clear evidence."""
        arrival_correlation = self._correlate_motion("arrival_seconds")
        stamp_correlation = self._correlate_motion("stamp_seconds")
        if (
            arrival_correlation is None
            or stamp_correlation is None
            or max(arrival_correlation, stamp_correlation) < _MIN_CORRELATION
            or abs(arrival_correlation - stamp_correlation) < _MIN_CORRELATION_MARGIN
        ):
            return None
        return arrival_correlation > stamp_correlation

    def _correlate_motion(self, time_field: str) -> float | None:
        """Return the correlation on the clock `time_field`; None if the overlap is too short."""
        if not all(self._samples.values()):
            return None
        times = {
            camera: np.array([getattr(sample, time_field) for sample in samples])
            for camera, samples in self._samples.items()
        }
        start_seconds = max(values[0] for values in times.values())
        end_seconds = min(values[-1] for values in times.values())
        step_count = min(int((end_seconds - start_seconds) / _STEP_SECONDS), _MAX_STEP_COUNT)
        if step_count < _MIN_STEP_COUNT:
            return None
        grid_seconds = end_seconds - _STEP_SECONDS * np.arange(step_count + 1)
        rgb, thermal = (
            self._compute_motion(camera, np.abs(times[camera] - grid_seconds[:, None]).argmin(1))
            for camera in CAMERAS
        )
        return float((rgb * thermal).sum())

    def _compute_motion(self, camera: Camera, indices: Array) -> Array:
        """Return the standardized motion of each grid cell between the samples at `indices`."""
        thumbnails = np.array([self._samples[camera][index].thumbnail for index in indices], "f4")
        differences = np.abs(np.diff(thumbnails, axis=0))
        motion = np.array(
            [cv2.resize(image, _GRID_SIZE, interpolation=cv2.INTER_AREA) for image in differences]
        )
        motion = np.sqrt(motion)
        # Constant motion, such as sensor noise, carries no timing information.
        motion -= motion.mean(0)
        return np.asarray(motion / max(float(np.linalg.norm(motion)), 1e-6))
