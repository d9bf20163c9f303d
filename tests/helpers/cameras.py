"""Simulation of cameras with a known homography or distortion, from ideal images."""

import cv2
import numpy as np

from rasod_ros.imaging.homography import make_translation_matrix
from rasod_ros.imaging.types import get_image_size


def make_mounting_homography(
    thermal_size, rgb_size, *, view_ratio=1.0, roll_degrees=0.0, shift=(0.0, 0.0)
):
    """Return the thermal-to-RGB homography of a view that spans `view_ratio` of the RGB width."""
    scale = view_ratio * rgb_size[0] / thermal_size[0]
    rotation = np.vstack([cv2.getRotationMatrix2D((0, 0), -roll_degrees, scale), (0, 0, 1)])
    thermal_to_origin = make_translation_matrix(*(1 - np.array(thermal_size)) / 2)
    origin_to_rgb = make_translation_matrix(*(np.array(rgb_size) - 1) / 2 + shift)
    return origin_to_rgb @ rotation @ thermal_to_origin


def render_thermal_view(image, homography, size, border_mode=cv2.BORDER_REFLECT):
    """Warp the RGB-aligned `image` to a camera of `size` with this thermal-to-RGB `homography`."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(
        image, np.array(homography), size, flags=flags, borderMode=border_mode
    )


def distort_image(camera_model, image):
    """Apply the lens distortion of `camera_model` to the ideal pinhole `image`."""
    size = get_image_size(image)
    camera_matrix = camera_model.get_camera_matrix(size)
    pixels = np.indices(size[::-1], np.float32)[::-1].transpose(1, 2, 0).reshape(-1, 1, 2)
    module = cv2.fisheye if camera_model.distortion_model == "equidistant" else cv2
    distortion = np.array(camera_model.distortion)
    undistorted = module.undistortPoints(pixels, camera_matrix, distortion, P=camera_matrix)
    remap_table = undistorted.reshape(*size[::-1], 2)
    return cv2.remap(image, remap_table, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def render_random_scene(seed, size=(320, 240)):
    """Render aligned ellipses whose RGB and thermal intensities are independent."""
    rng = np.random.default_rng(seed)
    rgb = np.full((*size[::-1], 3), 90, np.uint8)
    thermal = np.full(size[::-1], 90, np.uint8)
    for _ in range(40):
        center, axes = rng.uniform(0, size).tolist(), rng.uniform(12, 90, 2).tolist()
        ellipse = (center, axes, rng.uniform(0, 180))
        for image in (rgb, thermal):
            if rng.random() < 0.8:
                cv2.ellipse(image, ellipse, rng.uniform(20, 220, 3).tolist(), -1, cv2.LINE_AA)
    return rgb, cv2.GaussianBlur(thermal, (0, 0), 1)
