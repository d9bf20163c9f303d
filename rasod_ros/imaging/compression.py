"""Decompression of image files and CompressedImage payloads."""

import contextlib
import io
import warnings

import cv2
import numpy as np
import PIL.Image

from rasod_ros.errors import FrameError
from rasod_ros.imaging.tiff import TIFF_SIGNATURES, decode_tiff_page, open_tiff_pages
from rasod_ros.imaging.types import Image, check_image_size

_SUPPORTED_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "PPM")


def decompress_image(data: bytes | memoryview) -> Image:
    """Decode `data` to a grayscale or RGB image at its stored bit depth.

    Raises:
        FrameError: The format is unsupported, the data is corrupt, or the header declares a size
            over the limit. The size is checked before any pixel is allocated.
    """
    if bytes(data[:4]) in TIFF_SIGNATURES:
        with open_tiff_pages(io.BytesIO(data)) as pages:
            return decode_tiff_page(pages[0])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image_file = PIL.Image.open(io.BytesIO(data), formats=_SUPPORTED_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise FrameError("the size in the header exceeds the limit of 64 megapixels") from None
    except (OSError, ValueError):
        raise FrameError(f"the data ({len(data)} bytes) is not a JPEG, PNG or TIFF image") from None
    check_image_size(*image_file.size)
    image = None
    with contextlib.suppress(OSError, SyntaxError, IndexError, cv2.error):
        # OpenCV would allocate any length that a corrupt PNG chunk declares.
        image_file.verify()
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise FrameError("the compressed image is truncated or corrupt")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image
