"""Estimation of the camera's motion between frames, from sparse optical flow."""

import cv2
import numpy as np

from rasod_ros.imaging.homography import make_point_grid
from rasod_ros.imaging.types import CAMERAS, Camera, Image, Matrix, Size
from rasod_ros.runtime.result import Result

_THUMBNAIL_LONG_SIDE_PIXELS = 96
_GRID_POINTS = make_point_grid((1, 1), 5) + 0.5
_FLOW_WINDOW_SIZE = (8, 8)
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.05)
_MIN_INLIER_COUNT = 6
_MAX_RESIDUAL_PIXELS = 0.5
# A larger change of scale or rotation between two frames is a failed estimate.
_MAX_LINEAR_CHANGE = 0.25


class CameraMotionEstimator:
    """Fits a similarity transform to the Lucas-Kanade flow of the background."""

    def __init__(self) -> None:
        self._previous_result: Result | None = None
        self._previous_thumbnails: dict[Camera, Image] = {}

    def estimate_motion(self, result: Result, foreground: Image) -> Matrix | None:
        """Return the 2×3 transform from the previous call's frame to `result`; None if unknown.

        Coordinates are fractions of the frame. Points where the map `foreground` exceeds 0.5 are
        excluded. The more reliable camera is used, or the other if that estimate fails.
        """
        previous_result, self._previous_result = self._previous_result, result
        previous_thumbnails, self._previous_thumbnails = self._previous_thumbnails, {}
        if previous_result is None or previous_result.size != result.size:
            return None
        scale = _THUMBNAIL_LONG_SIDE_PIXELS / max(result.size)
        size = max(round(result.size[0] * scale), 1), max(round(result.size[1] * scale), 1)
        columns, rows = (_GRID_POINTS * foreground.shape[::-1]).astype(int).T
        points = (_GRID_POINTS[foreground[rows, columns] <= 0.5] * size).astype(np.float32)
        if len(points) < _MIN_INLIER_COUNT:
            return None
        # A thermal image has less texture, so RGB is preferred while it is healthy.
        is_rgb_preferred = result.reliability.rgb >= min(result.reliability.thermal, 0.5)
        for camera in CAMERAS if is_rgb_preferred else CAMERAS[::-1]:
            previous_image, current_image = (
                getattr(previous_result.inputs, camera),
                getattr(result.inputs, camera),
            )
            if previous_image is None or current_image is None:
                continue
            if camera not in previous_thumbnails:
                previous_thumbnails[camera] = _make_thumbnail(previous_image, size)
            thumbnail = self._previous_thumbnails[camera] = _make_thumbnail(current_image, size)
            matrix = _fit_similarity(previous_thumbnails[camera], thumbnail, points)
            if matrix is not None:
                return matrix * (*size, 1) / np.reshape(size, (2, 1))
        return None


def _make_thumbnail(image: Image, size: Size) -> Image:
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    return cv2.resize(cv2.resize(gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), size)


def _fit_similarity(previous_image: Image, current_image: Image, points: Image) -> Matrix | None:
    moved_points, status, _ = cv2.calcOpticalFlowPyrLK(  # type: ignore[call-overload]
        previous_image,
        current_image,
        points,
        None,
        winSize=_FLOW_WINDOW_SIZE,
        maxLevel=3,
        criteria=_FLOW_CRITERIA,
    )
    is_found = status[:, 0].view(bool)
    if np.count_nonzero(is_found) < _MIN_INLIER_COUNT:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        points[is_found],
        moved_points[is_found],
        ransacReprojThreshold=_MAX_RESIDUAL_PIXELS,
        maxIters=40,
        refineIters=1,
    )
    if matrix is None or np.count_nonzero(inliers) < _MIN_INLIER_COUNT:
        return None
    return matrix if abs(complex(matrix[0, 0] - 1, matrix[1, 0])) < _MAX_LINEAR_CHANGE else None
