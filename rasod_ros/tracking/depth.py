"""The 3D position and size of a region, from a depth image that is registered to RGB."""

import numpy as np

from rasod_ros.imaging.camera_model import CameraModel
from rasod_ros.imaging.depth import check_depth_image, select_valid_meters
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.types import Array, Image, Size, get_image_size
from rasod_ros.runtime.regions import Region
from rasod_ros.tracking.results import Box3D, Vector3
from rasod_ros.tracking.sampling import sample_region

_MIN_VALID_FRACTION = 0.1
# The percentiles of depth that bound the box, after the background is removed.
_EXTENT_PERCENTILES = (5, 95)


class DepthMeter:
    """Measures objects in `depth`: uint16 millimeters or float meters, as in REP 118.

    `depth` covers the raw RGB image at any resolution. `camera_model` and `frame_size` describe
    the RGB frame, and `undistorted` states whether the objects refer to its undistorted form.
    """

    def __init__(
        self, depth: Image, camera_model: CameraModel, frame_size: Size, *, undistorted: bool
    ) -> None:
        check_depth_image(depth, frame_size)
        self._depth, self._camera_model = depth, camera_model
        self._frame_size, self._undistorted = frame_size, undistorted

    def measure_region(
        self, region: Region, centre: tuple[float, float]
    ) -> tuple[Vector3, Box3D] | tuple[None, None]:
        """Return the position of the pixel `centre` at the depth of `region`, and its box.

        Return None twice if too few of its pixels have a valid depth.
        """
        samples = sample_region(
            self._depth,
            region,
            make_scaling_matrix(get_image_size(self._depth), region.map_size),
            self._camera_model if self._undistorted else None,
        )
        depths = np.sort(select_valid_meters(samples))
        if depths.size <= _MIN_VALID_FRACTION * samples.size:
            return None, None
        # An element, not a mean of two, which could lie between the object and its background.
        median_m = float(depths[(depths.size - 1) // 2])
        left, top, width, height = region.get_box(self._frame_size)
        position, top_left, bottom_right = (
            self._compute_point(pixel, median_m)
            for pixel in (
                centre,
                (left - 0.5, top - 0.5),
                (left + width - 0.5, top + height - 0.5),
            )
        )
        size_x, size_y, _ = np.abs(bottom_right - top_left).tolist()
        inliers = depths[np.abs(depths - median_m) <= max(size_x, size_y) / 2]
        near_m, far_m = (
            float(inliers[inliers.size * percent // 100]) for percent in _EXTENT_PERCENTILES
        )
        x, y, _ = ((top_left + bottom_right) / 2).tolist()
        box = Box3D((x, y, (near_m + far_m) / 2), (size_x, size_y, far_m - near_m))
        return tuple(position.tolist()), box

    def _compute_point(self, pixel: tuple[float, float], depth_m: float) -> Array:
        ray = self._camera_model.compute_ray(pixel, self._frame_size, undistorted=self._undistorted)
        return ray * (depth_m / ray[2])
