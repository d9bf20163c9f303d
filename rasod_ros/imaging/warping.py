"""Undistortion, alignment and resizing to the network's input, in one resampling step."""

import logging
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Array, Image, Size, get_image_size

logger = logging.getLogger(__name__)

# Outside the thermal field of view, the image blends to its mean over this fraction of the frame.
_BLEND_WIDTH_FRACTION = 0.06
_IDENTITY_INTRINSICS = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class NetworkInput:
    """Aligned 8-bit images at the network's input size; None for a missing camera."""

    rgb: Image | None
    thermal: Image | None
    coverage: Image | None = None
    """1 inside the thermal field of view and 0 outside; None if it covers the full frame."""
    undistorted: bool = False
    """Whether the RGB camera's distortion was removed."""
    alignment: Alignment | None = None
    """The mapping from thermal to RGB pixels; None if the cameras share one view."""

    def compute_coverage_weights(self, map_size: int) -> Array | None:
        """Return `map_size`×`map_size` weights of the thermal field of view; None if it is full.

        The weights decrease toward its border, where the network's uncertainty is always high.
        """
        if self.coverage is None:
            return None
        coverage = cv2.resize(self.coverage, (map_size, map_size), interpolation=cv2.INTER_AREA)
        distance = cv2.distanceTransform((coverage > 0.5).view(np.uint8), cv2.DIST_L2, 3)
        return coverage * np.clip(distance / (2 * _BLEND_WIDTH_FRACTION * map_size), 0.1, 1) ** 2


class ThermalCoverage:
    """The thermal field of view within the network's input, from the boolean `visible_mask`."""

    def __init__(self, visible_mask: Array) -> None:
        self.mask = visible_mask.astype(np.float32)
        distance = cv2.distanceTransform((~visible_mask).view(np.uint8), cv2.DIST_L2, 3)
        blend_width = _BLEND_WIDTH_FRACTION * len(visible_mask)
        self._image_weights = np.clip(1 - distance / blend_width, 0, 1).astype(np.float32)

    def fill_uncovered(self, image: Image) -> Image:
        """Return `image`, blended to its mean value outside the field of view.

        The network would detect a hard border, or replicated edge pixels, as an object.
        """
        mean_image = np.full_like(image, round(cv2.mean(image, self.mask.astype(np.uint8))[0]))
        return cv2.blendLinear(image, mean_image, self._image_weights, 1 - self._image_weights)


@dataclass(frozen=True)
class _Warp:
    """Remap tables at twice the network's input size, which `Preprocessing` then halves."""

    remap_tables: tuple[Array, Array]
    coverage: ThermalCoverage


class InputWarper:
    """Builds the network's input from normalized camera images, with cached remap tables.

    Args:
        preprocessing: The model's input size and resampling filter.
        alignment: The thermal-to-RGB homography, or None if the cameras share one view.
    """

    def __init__(self, preprocessing: Preprocessing, alignment: Alignment | None) -> None:
        self._resize_image, self._input_size = preprocessing.resize_image, preprocessing.size
        self._alignment = alignment
        self._get_warp = lru_cache(maxsize=8)(self._build_warp)
        self._log_mismatch_once = lru_cache(maxsize=8)(self._log_mismatch)

    def __call__(
        self,
        rgb: Image | None,
        thermal: Image | None,
        rgb_size: Size | None,
        camera_models: CameraModels,
        alignment: Alignment | None = None,
    ) -> NetworkInput:
        """Undistort, align and resize the 8-bit images `rgb` and `thermal`.

        Args:
            rgb_size: The size of the RGB frames. If None, `thermal` is not aligned.
            camera_models: The cameras to undistort.
            alignment: Replaces the constructor's alignment for this call.

        Raises:
            FrameError: The alignment maps the thermal image outside the RGB frame.
        """
        alignment = alignment or self._alignment
        undistorted = bool(camera_models.rgb and camera_models.rgb.distortion)
        if rgb is not None:
            if undistorted:
                warp = self._get_warp(get_image_size(rgb), None, camera_models.rgb, None)
                rgb = _remap_image(rgb, warp)
            rgb = self._resize_image(rgb)
        coverage = None
        if thermal is not None:
            if rgb_size is not None:
                thermal_size = get_image_size(thermal)
                self._log_mismatch_once(rgb_size, thermal_size, camera_models.has_distortion)
            thermal, coverage = self._warp_thermal(
                thermal, rgb_size if alignment else None, camera_models.thermal, alignment
            )
        return NetworkInput(rgb, thermal, coverage, undistorted, alignment)

    def _log_mismatch(self, rgb_size: Size, thermal_size: Size, undistorted: bool) -> None:
        if self._alignment is None:
            return
        warning = self._alignment.describe_mismatch(rgb_size, thermal_size, undistorted=undistorted)
        if warning:
            logger.warning("%s", warning)

    def _warp_thermal(
        self,
        image: Image,
        rgb_size: Size | None,
        camera_model: CameraModel | None,
        alignment: Alignment | None,
    ) -> tuple[Image, Image | None]:
        """Return the `thermal` and `coverage` fields of a `NetworkInput`."""
        if rgb_size is None and not (camera_model and camera_model.distortion):
            return self._resize_image(image), None
        warp = self._get_warp(get_image_size(image), rgb_size, camera_model, alignment)
        warped = self._resize_image(_remap_image(image, warp))
        if warp.coverage.mask.all():
            return warped, None
        return warp.coverage.fill_uncovered(warped), warp.coverage.mask

    def _build_warp(
        self,
        source_size: Size,
        rgb_size: Size | None,
        camera_model: CameraModel | None,
        alignment: Alignment | None,
    ) -> _Warp:
        """Build the warp of a `source_size` image, with `alignment` if `rgb_size` is set."""
        grid_size = (2 * self._input_size, 2 * self._input_size)
        image_to_grid = make_scaling_matrix(rgb_size or source_size, grid_size)
        if alignment is not None and rgb_size is not None:
            image_to_grid = image_to_grid @ alignment.get_matrix(rgb_size, source_size)
            center = (source_size[0] / 2, source_size[1] / 2, 1)
            image_to_grid = image_to_grid / (image_to_grid @ center)[2]
        camera_model = camera_model or CameraModel(source_size, _IDENTITY_INTRINSICS)
        map_x, map_y = camera_model.compute_remap_tables(source_size, image_to_grid, grid_size)
        visible_mask = _compute_visible_mask(
            map_x[::2, ::2], map_y[::2, ::2], source_size, mirrored=np.linalg.det(image_to_grid) < 0
        )
        if not visible_mask.any():
            raise FrameError("the alignment maps thermal outside the RGB frame; run `rasod align`")
        return _Warp(cv2.convertMaps(map_x, map_y, cv2.CV_16SC2), ThermalCoverage(visible_mask))


def _compute_visible_mask(
    map_x: Array, map_y: Array, source_size: Size, *, mirrored: bool
) -> Array:
    """Return the mask of remap table entries that point into an image of `source_size`.

    Far outside the field of view, the distortion polynomial is not monotonic and maps back into
    the image. The sign of the Jacobian and the largest connected component exclude those regions.
    """
    (dx_dv, dx_du), (dy_dv, dy_du) = np.gradient(map_x), np.gradient(map_y)
    is_monotonic = (dx_du * dy_dv < dx_dv * dy_du) == mirrored
    width, height = source_size
    is_inside = is_monotonic & (map_x >= -1) & (map_x <= width) & (map_y >= -1) & (map_y <= height)
    _, labels = cv2.connectedComponents(is_inside.view(np.uint8), connectivity=4)
    return is_inside & (labels == np.bincount(labels[is_inside], minlength=1).argmax())


def _remap_image(image: Image, warp: _Warp) -> Image:
    return cv2.remap(image, *warp.remap_tables, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
