"""Type aliases for arrays and cameras, and the image size limit."""

from typing import Any, Literal

import numpy.typing as npt

from rasod_ros.errors import FrameError

Array = npt.NDArray[Any]
"""An array of any shape and dtype."""

Image = npt.NDArray[Any]
"""H×W, or H×W×3 in RGB order."""

Matrix = npt.NDArray[Any]
"""A 2-D float matrix, such as a 3×3 homography."""

Points = npt.NDArray[Any]
"""N×2 pixel coordinates (x, y)."""

Size = tuple[int, int]
"""(width, height) in pixels."""

Camera = Literal["rgb", "thermal"]
CAMERAS: tuple[Camera, Camera] = ("rgb", "thermal")

MAX_PIXELS = 64_000_000


def get_other_camera(camera: Camera) -> Camera:
    """Return "thermal" if `camera` is "rgb", and "rgb" otherwise."""
    return "thermal" if camera == "rgb" else "rgb"


def get_image_size(image: Any) -> Size:
    """Return the (width, height) of `image`, an H×W or H×W×C array."""
    return image.shape[1], image.shape[0]


def check_image_size(width: int, height: int) -> None:
    """Raise `FrameError` if a `width`×`height` image is empty or exceeds `MAX_PIXELS`."""
    if width <= 0 or height <= 0:
        raise FrameError(f"the image is empty ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise FrameError(f"image size {width}x{height} exceeds the limit of 64 megapixels")
