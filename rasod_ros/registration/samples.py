"""Downscaled gray image pairs, which are the input of every registration method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.types import Image, Matrix, Size, get_image_size

_MAX_PIXEL_COUNT = 480 * 360
# An image with a lower fraction of edge pixels is blank.
_MIN_EDGE_DENSITY = 0.003
_MIN_SIDE_LENGTH, _MAX_ASPECT_RATIO = 16, 8


@dataclass(frozen=True)
class FrameSample:
    """One downscaled gray pair. Each list is in the order of `CAMERAS`."""

    images: list[Image]
    original_sizes: list[Size]
    edge_densities: list[float]
    camera_models: CameraModels

    @classmethod
    def from_images(cls, rgb: Image, thermal: Image, camera_models: CameraModels) -> "FrameSample":
        """Downscale the normalized images `rgb` and `thermal`.

        Raises:
            FrameError: An image is too small or too narrow to align.
        """
        originals = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), thermal]
        images = [_downscale_image(image) for image in originals]
        sizes = [get_image_size(image) for image in originals]
        return cls(images, sizes, [compute_edge_density(image) for image in images], camera_models)

    @property
    def score(self) -> float:
        """The lower of the two edge densities."""
        return min(self.edge_densities)

    @property
    def is_blank(self) -> bool:
        """Whether either image is uniform or only noise."""
        return self.score < _MIN_EDGE_DENSITY


@dataclass(frozen=True)
class SampledFrames:
    """Downscaled gray image pairs, cropped and undistorted by `camera_models`."""

    rgb: list[Image]
    thermal: list[Image]
    rgb_size: Size
    """Before downscaling."""
    thermal_size: Size
    """After cropping and before downscaling."""
    camera_models: CameraModels

    @classmethod
    def from_samples(
        cls, samples: Sequence[FrameSample], camera_models: CameraModels
    ) -> "SampledFrames":
        """Resize `samples` to the sizes of the last, and undistort them with `camera_models`."""
        rgb, thermal = (
            _resize_and_undistort([sample.images[index] for sample in samples], camera_model)
            for index, camera_model in enumerate((camera_models.rgb, camera_models.thermal))
        )
        rgb_size, thermal_size = samples[-1].original_sizes
        return cls(rgb, thermal, rgb_size, thermal_size, camera_models)

    def scale_to_full_resolution(self, matrix: Matrix) -> Matrix:
        """Convert `matrix`, a homography between the downscaled images, to the original sizes."""
        downscale_thermal = make_scaling_matrix(self.thermal_size, get_image_size(self.thermal[0]))
        upscale_rgb = make_scaling_matrix(get_image_size(self.rgb[0]), self.rgb_size)
        return upscale_rgb @ matrix @ downscale_thermal

    def scale_from_full_resolution(self, matrix: Matrix) -> Matrix:
        """Convert `matrix`, a homography between the original sizes, to the downscaled images."""
        upscale_thermal = make_scaling_matrix(get_image_size(self.thermal[0]), self.thermal_size)
        downscale_rgb = make_scaling_matrix(self.rgb_size, get_image_size(self.rgb[0]))
        return downscale_rgb @ matrix @ upscale_thermal


def _downscale_image(image: Image) -> Image:
    width, height = get_image_size(image)
    if min(width, height) < max(_MIN_SIDE_LENGTH, max(width, height) / _MAX_ASPECT_RATIO):
        raise FrameError(f"a {width}x{height} image is too small or too narrow to align")
    scale = min(math.sqrt(_MAX_PIXEL_COUNT / image.size), 1)
    size = round(width * scale), round(height * scale)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def compute_edge_density(image: Image, min_gradient: float = 0.5) -> float:
    """Return the fraction of pixels whose gradient exceeds the noise by `min_gradient` levels."""
    values = image.astype(np.float32)
    noise_level = float(np.median(np.abs(values - cv2.blur(values, (3, 3)))[::3, ::3]))
    smoothed = cv2.pyrDown(values)
    dx, dy = (cv2.Sobel(smoothed, cv2.CV_32F, order, 1 - order) for order in (1, 0))
    return float((cv2.magnitude(dx, dy) / 8 > min_gradient + 2 * noise_level).mean())


def _resize_and_undistort(images: list[Image], camera_model: CameraModel | None) -> list[Image]:
    """Resize `images` to the size of the last, and undistort them if `camera_model` is set."""
    size = get_image_size(images[-1])
    images = [cv2.resize(image, size) for image in images]
    if camera_model is None:
        return images
    remap_tables = camera_model.compute_remap_tables(size, np.eye(3), size)
    return [
        cv2.remap(image, *remap_tables, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for image in images
    ]
