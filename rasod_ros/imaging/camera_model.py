"""Camera intrinsics and lens distortion, as published in CameraInfo."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.homography import make_scaling_matrix, make_translation_matrix
from rasod_ros.imaging.types import Array, Camera, Matrix, Points, Size

_COEFFICIENT_COUNTS = {
    "plumb_bob": (4, 5, 8),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
}
# Frames are a scaled copy of the calibrated image if their aspect ratios agree this closely.
_ASPECT_RATIO_TOLERANCE = 0.01
_RECTIFIED_TOPIC_PATTERN = re.compile(r"[/_](rect|rectified|undistorted)([/_]|$)")


@dataclass(frozen=True)
class CameraModel:
    """A pinhole or fisheye camera. A method's `size` is the resolution of the actual frames."""

    size: Size
    """The resolution that `intrinsics` refers to."""
    intrinsics: tuple[float, ...]
    """The 3×3 camera matrix K in row-major order."""
    distortion: tuple[float, ...] = ()
    """The coefficients of `distortion_model`; empty for an ideal pinhole camera."""
    distortion_model: str = "plumb_bob"
    binning: tuple[int, int] = (1, 1)
    """The declared horizontal and vertical downscaling from `size` to the frames."""

    @classmethod
    def from_camera_info(cls, camera_info: Any) -> "CameraModel":
        """Create the model of the message `camera_info`, with its region of interest applied.

        Raises:
            FrameError: The camera is uncalibrated, or its distortion model is unsupported.
        """
        camera_matrix = np.array(camera_info.k, float).reshape(3, 3)
        if not (
            np.isfinite(camera_matrix).all()
            and camera_matrix[0, 0] > 0 < camera_matrix[1, 1]
            and camera_info.width > 0 < camera_info.height
        ):
            raise FrameError("camera_info has no valid k, width or height; calibrate the camera")
        # Some versions of camera_calibration write "fisheye" for the equidistant model.
        distortion_model = camera_info.distortion_model.replace("fisheye", "equidistant")
        is_fisheye = distortion_model == "equidistant"
        distortion = tuple(map(float, camera_info.d)) if is_fisheye or any(camera_info.d) else ()
        if not np.isfinite(distortion).all():
            raise FrameError("camera_info's distortion is not finite; calibrate the camera")
        if distortion and len(distortion) not in _COEFFICIENT_COUNTS.get(distortion_model, ()):
            raise FrameError(
                f"camera_info has {len(distortion)} coefficients of '{distortion_model}'; "
                f"use one of {', '.join(_COEFFICIENT_COUNTS)}"
            )
        roi = camera_info.roi
        camera_matrix[:2, 2] -= (roi.x_offset, roi.y_offset)
        size = (roi.width or camera_info.width, roi.height or camera_info.height)
        binning = (camera_info.binning_x or 1, camera_info.binning_y or 1)
        intrinsics = tuple(camera_matrix.ravel().tolist())
        return cls(size, intrinsics, distortion, distortion_model, binning)

    def fit_to_frames(self, size: Size, crop_top: int = 0, crop_bottom: int = 0) -> "CameraModel":
        """Return the model of frames that have `size` after `crop_top` and `crop_bottom` rows.

        The calibration may describe the frames before or after the crop, at any uniform scale.

        Raises:
            FrameError: The aspect ratios differ, so the frames show an unknown part of the sensor.
        """
        uncropped_size = (size[0], size[1] + crop_top + crop_bottom)
        calibrated_size = min(uncropped_size, size, key=self._compute_aspect_error)
        if self._compute_aspect_error(calibrated_size) > _ASPECT_RATIO_TOLERANCE:
            raise FrameError(
                "camera_info is for {}x{}, but the frames are {}x{}; "
                "calibrate the camera in this mode".format(*self.size, *uncropped_size)
            )
        camera_matrix = self.get_camera_matrix(calibrated_size)
        if calibrated_size == uncropped_size:
            camera_matrix[1, 2] -= crop_top
        intrinsics = tuple(camera_matrix.ravel().tolist())
        return replace(self, size=size, intrinsics=intrinsics, binning=(1, 1))

    def get_camera_matrix(self, size: Size) -> Matrix:
        """Return K for frames that were binned or scaled to `size`."""
        return make_scaling_matrix(self.size, size) @ np.reshape(self.intrinsics, (3, 3))

    def compute_ray(self, pixel: tuple[float, float], size: Size, *, undistorted: bool) -> Array:
        """Return the unit vector through `pixel` in the optical frame (x right, y down, z forward).

        `undistorted` states that `pixel` refers to the undistorted image and not to the raw one.
        """
        point = pixel if undistorted else self.undistort_points(np.array([pixel]), size)[0]
        direction = np.linalg.solve(self.get_camera_matrix(size), (*point, 1.0))
        return direction / np.linalg.norm(direction)

    def undistort_points(self, points: Points, size: Size) -> Points:
        """Map N×2 `points` from the raw image to the undistorted image."""
        camera_matrix = self.get_camera_matrix(size)
        return self._opencv_module.undistortPoints(
            np.asarray(points, float)[:, None], camera_matrix, self._coefficients, P=camera_matrix
        )[:, 0]

    def compute_remap_tables(
        self, size: Size, image_to_grid: Matrix, grid_size: Size
    ) -> tuple[Array, Array]:
        """Return the raw x and y coordinates of each output pixel, for `cv2.remap`.

        The homography `image_to_grid` maps the undistorted image to an output of `grid_size`.
        """
        camera_matrix = self.get_camera_matrix(size)
        # OpenCV inverts the product of R and the new camera matrix, so R may be any homography.
        return self._opencv_module.initUndistortRectifyMap(
            camera_matrix,
            self._coefficients,
            image_to_grid @ camera_matrix,
            np.eye(3),
            grid_size,
            cv2.CV_32FC1,
        )

    def _compute_aspect_error(self, size: Size) -> float:
        scale_x, scale_y = np.divide(size, self.size) * self.binning
        return float(abs(scale_x / scale_y - 1))

    @property
    def _opencv_module(self) -> Any:
        return cv2.fisheye if self.distortion and self.distortion_model == "equidistant" else cv2

    @property
    def _coefficients(self) -> Array:
        return np.array(self.distortion or (0.0,) * 4)


@dataclass(frozen=True)
class CameraModels:
    """The model of each camera, or None for a camera without a valid CameraInfo."""

    rgb: CameraModel | None = None
    thermal: CameraModel | None = None

    @property
    def has_distortion(self) -> bool:
        """Whether either camera has distortion coefficients."""
        return any(model and model.distortion for model in (self.rgb, self.thermal))


def is_rectified(camera: Camera, topic: str, rectified: str) -> bool:
    """Return whether the frames of `camera` are rectified, given the parameter `rectified`.

    With `auto`, the name of the image `topic` decides, as in `image_rect_color`.
    """
    if rectified == "auto":
        return _RECTIFIED_TOPIC_PATTERN.search(topic) is not None
    return rectified in (camera, "both")


def rectify_camera_info(camera_info: Any) -> Any:
    """Return a copy of the message `camera_info` whose K and D describe the rectified image.

    In the original they describe the raw image, and only P describes the rectified one.
    """
    camera_matrix = np.array(camera_info.p, float).reshape(3, 4)[:, :3].ravel()
    # Without distortion, a missing P loses nothing.
    if not camera_matrix.any() and not any(camera_info.d):
        return camera_info
    rectified_info = copy.deepcopy(camera_info)
    rectified_info.k, rectified_info.r = camera_matrix, np.eye(3).ravel()
    rectified_info.distortion_model = "plumb_bob"
    # rosbags stores a sequence as an ndarray, and rclpy as an array.array.
    rectified_info.d = np.zeros(5) if isinstance(camera_info.d, np.ndarray) else [0.0] * 5
    return rectified_info


def get_output_info_fields(
    camera_info: Any, camera_model: CameraModel, *, undistorted: bool
) -> dict[str, Any]:
    """Return the fields to replace in `camera_info` so that it describes the output maps.

    `camera_model` is that of `camera_info`, fitted to the frames. `undistorted` states whether the
    maps are undistorted.
    """
    fields: dict[str, Any] = {}
    roi = camera_info.roi
    declared_size = (roi.width or camera_info.width, roi.height or camera_info.height)
    binning = (camera_info.binning_x or 1, camera_info.binning_y or 1)
    camera_matrix, projection = np.reshape(camera_info.k, (3, 3)), np.reshape(camera_info.p, (3, 4))
    if tuple(np.floor_divide(declared_size, binning)) != camera_model.size:
        # The frames were scaled without a matching camera_info.
        info_to_frame = make_scaling_matrix(declared_size, camera_model.size)
        info_to_frame = info_to_frame @ make_translation_matrix(-roi.x_offset, -roi.y_offset)
        camera_matrix, projection = info_to_frame @ camera_matrix, info_to_frame @ projection
        full_roi = type(roi)(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        width, height = camera_model.size
        fields |= {"width": width, "height": height, "binning_x": 0, "binning_y": 0}
        fields |= {"roi": full_roi, "k": camera_matrix.ravel(), "p": projection.ravel()}
    if undistorted:
        fields |= {"distortion_model": "plumb_bob", "d": np.zeros(5), "r": np.eye(3).ravel()}
        fields["p"] = np.c_[camera_matrix, np.zeros(3)].ravel()
    return fields
