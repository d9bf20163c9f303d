"""A constant-velocity Kalman filter for a bounding box, with a variable time step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.imaging.types import Matrix

Edges = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the frame."""

# Every standard deviation is in units of the object's size. The Kalman gain does not depend on
# that unit, so all filters share the same matrices.
_EDGE_STD = 0.12
_INITIAL_SPEED_STD = 2.0
# Random walks, per square root of a second.
_POSITION_NOISE_STD = 0.2
_SIZE_NOISE_STD = 0.2
_SPEED_NOISE_STD = 0.7
# The variance of an edge that is hidden by another object.
_UNOBSERVED_VARIANCE = 1e6
# The variance that an edge gains per squared relative change of size.
_OUTLIER_VARIANCE = 3.0
_MIN_SIZE = 1e-3

# The state is (x, y, width, height, x velocity, y velocity), and the measurement is `Edges`.
_MEASUREMENT_MATRIX = np.c_[np.tile(np.eye(2), (2, 1)), np.kron([[-0.5], [0.5]], np.eye(2))]
_MEASUREMENT_MATRIX = np.pad(_MEASUREMENT_MATRIX, ((0, 0), (0, 2)))
_INITIAL_COVARIANCE = np.diag([_EDGE_STD] * 4 + [_INITIAL_SPEED_STD] * 2) ** 2
_NOISE_PER_SECOND = (
    np.diag(np.repeat([_POSITION_NOISE_STD, _SIZE_NOISE_STD, _SPEED_NOISE_STD], 2)) ** 2
)
_IDENTITY, _VELOCITY_TO_POSITION = np.eye(6), np.eye(6, k=4)


class MotionModel(NamedTuple):
    """The matrices of one prediction step, which all filters share."""

    transition: Matrix
    process_noise: Matrix
    camera_shift: Matrix


def make_motion_model(interval_seconds: float, camera_motion: Matrix | None) -> MotionModel:
    """Return the step over `interval_seconds`, followed by the 2×3 transform `camera_motion`."""
    transition = _IDENTITY + interval_seconds * _VELOCITY_TO_POSITION
    camera_shift = np.zeros((6, 1))
    if camera_motion is not None:
        (xx, xy, shift_x), (yx, yy, shift_y) = camera_motion.tolist()
        warp = _IDENTITY * math.sqrt(xx * yy - xy * yx)
        warp[:2, :2] = warp[4:, 4:] = camera_motion[:, :2]
        transition, camera_shift[:2, 0] = warp @ transition, (shift_x, shift_y)
    return MotionModel(transition, interval_seconds * _NOISE_PER_SECOND, camera_shift)


class BoxFilter:
    """The estimate of one box, starting at `edges` with an unknown velocity.

    `x`, `y`, `width` and `height` are the center and the size, as fractions of the frame.
    `velocity` is x + iy per second, without the camera's own motion.
    """

    def __init__(self, edges: Edges) -> None:
        left, top, right, bottom = edges
        state = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0, 0]
        self._filter = cv2.KalmanFilter(6, 4, 1, cv2.CV_64F)
        # OpenCV shares the memory of the arrays that it is given.
        self._filter.measurementMatrix = _MEASUREMENT_MATRIX
        self._filter.errorCovPost = _INITIAL_COVARIANCE.copy()
        self._filter.statePost = np.reshape(state, (6, 1))
        self._read_state(self._filter.statePost)

    @property
    def position_variance(self) -> float:
        """The variance of the predicted center, in units of the object's size squared."""
        return float(self._filter.errorCovPre[0, 0])

    def predict(self, model: MotionModel) -> None:
        """Advance the estimate by one step of `model`."""
        self._filter.transitionMatrix = model.transition
        self._filter.processNoiseCov = model.process_noise
        self._filter.controlMatrix = model.camera_shift
        self._read_state(self._filter.predict(_IDENTITY[0, :1]))

    def correct(self, edges: Edges, is_observed: Sequence[bool] = (True,) * 4) -> None:
        """Update the prediction with those of the measured `edges` for which `is_observed`."""
        variances = [_EDGE_STD**2 if flag else _UNOBSERVED_VARIANCE for flag in is_observed]
        for low_index, high_index, size in ((0, 2, self.width), (1, 3, self.height)):
            # A region that gains or loses a part, as at an occluder, has one displaced edge.
            low_error, high_error = (
                edges[low_index] - self.edges[low_index],
                edges[high_index] - self.edges[high_index],
            )
            outlier = low_index if abs(low_error) > abs(high_error) else high_index
            size_change = (high_error - low_error) / max(size, edges[high_index] - edges[low_index])
            variances[outlier] += _OUTLIER_VARIANCE * size_change**2
        self._filter.measurementNoiseCov = _IDENTITY[:4, :4] * variances
        self._read_state(self._filter.correct(np.array(edges)))

    def _read_state(self, state: Matrix) -> None:
        x, y, width, height, x_velocity, y_velocity = state.ravel().tolist()
        width, height = max(width, _MIN_SIZE), max(height, _MIN_SIZE)
        self.x, self.y, self.width, self.height = x, y, width, height
        self.velocity = complex(x_velocity, y_velocity)
        self.edges: Edges = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
