"""Lookup of a region's pixels in a raw camera image, such as radiometric thermal or depth."""

import math

import cv2
import numpy as np

from rasod_ros.imaging.camera_model import CameraModel
from rasod_ros.imaging.homography import make_scaling_matrix, make_translation_matrix
from rasod_ros.imaging.types import Array, Image, Matrix, get_image_size
from rasod_ros.runtime.regions import Region


def sample_region(
    image: Image,
    region: Region,
    image_to_map: Matrix,
    distortion_model: CameraModel | None,
    samples_per_pixel: float = 1.0,
) -> Array:
    """Return the values of `image` within `region`, without interpolation; 0 outside the image.

    Args:
        image: A single-channel image.
        region: A region of a saliency map.
        image_to_map: The homography from the undistorted `image` to that map.
        distortion_model: The lens of `image` if the map is undistorted, and otherwise None.
        samples_per_pixel: The sampling density along each axis of the map.
    """
    crop_size = width, height = get_image_size(region.mask)
    grid_size = math.ceil(width * samples_per_pixel), math.ceil(height * samples_per_pixel)
    image_to_grid = (
        make_scaling_matrix(crop_size, grid_size)
        @ make_translation_matrix(-region.left, -region.top)
        @ image_to_map
    )
    if image.dtype not in (np.uint16, np.float32):
        image = image.astype(np.float32)
    if distortion_model is not None and distortion_model.distortion:
        tables = distortion_model.compute_remap_tables(
            get_image_size(image), image_to_grid, grid_size
        )
        values = cv2.remap(image, *tables, cv2.INTER_NEAREST)
    else:
        values = cv2.warpPerspective(image, image_to_grid, grid_size, flags=cv2.INTER_NEAREST)
    mask = cv2.resize(region.mask, grid_size, interpolation=cv2.INTER_NEAREST_EXACT)
    return values[mask.view(bool)]
