"""Validation and units of depth images, as REP 118 defines them."""

import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import Array, Image, Size, get_image_size

_METERS_PER_MILLIMETER = 0.001
_SATURATED_MILLIMETERS = 65535
_ASPECT_TOLERANCE = 0.02


def check_depth_image(depth: Image, rgb_size: Size) -> None:
    """Raise `FrameError` unless `depth` is uint16 or float, with the aspect ratio of `rgb_size`."""
    is_supported = depth.dtype == np.uint16 or depth.dtype.kind == "f"
    if depth.ndim != 2 or not depth.size or not is_supported:
        raise FrameError(
            f"the depth image is {depth.dtype} with shape {depth.shape}; "
            "use 16UC1 millimeters or 32FC1 meters"
        )
    (width, height), (rgb_width, rgb_height) = get_image_size(depth), rgb_size
    if abs(width * rgb_height / (height * rgb_width) - 1) > _ASPECT_TOLERANCE:
        raise FrameError(
            f"depth is {width}x{height} and RGB {rgb_width}x{rgb_height}, so their views differ; "
            "use a depth image that is registered to RGB"
        )


def select_valid_meters(samples: Array) -> Array:
    """Return the valid `samples` of a depth image in meters, without 0, NaN and out-of-range."""
    if samples.dtype.kind == "f":
        return samples[(samples > 0) & (samples < np.inf)]
    return samples[(samples > 0) & (samples < _SATURATED_MILLIMETERS)] * _METERS_PER_MILLIMETER
