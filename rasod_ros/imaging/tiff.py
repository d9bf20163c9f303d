"""Decoding of TIFF files of any sample type. tifffile is imported on first use."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.types import MAX_PIXELS, Image, check_image_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MAX_SAMPLES_PER_PIXEL = 4
_ORIENTATION_TAG = 274


@contextmanager
def open_tiff_pages(file: IO[bytes]) -> Iterator[list[Any]]:
    """Yield the pages of `file` for `decode_tiff_page`, except thumbnails and masks.

    Raises:
        FrameError: `file` is corrupt.
    """
    import tifffile

    with _translate_errors():
        tiff_file = tifffile.TiffFile(file)
        pages = [page.aspage() for page in tiff_file.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or [pages[0]]
    with tiff_file:
        yield pages


def decode_tiff_page(page: Any) -> Image:
    """Decode `page` to H×W, or to H×W×3 of uint8 or uint16. Transparent raw pixels become 0.

    Raises:
        FrameError: `page` is corrupt, over the size limit, or neither grayscale nor RGB.
    """
    with _translate_errors():
        check_image_size(page.imagewidth, page.imagelength)
        if (
            page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL
            or page.imagedepth > 1
            or math.prod(page.chunks) > _MAX_SAMPLES_PER_PIXEL * MAX_PIXELS
            or page.dtype.kind not in "buif"
            or page.photometric.name not in ("MINISBLACK", "MINISWHITE", "PALETTE", "RGB", "YCBCR")
        ):
            raise FrameError("the TIFF is neither grayscale nor RGB; export one band of it")
        file_size = page.parent.filehandle.size
        if any(map(lambda *extent: sum(extent) > file_size, page.dataoffsets, page.databytecounts)):
            raise FrameError("the TIFF image is truncated")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        image = _convert_samples(samples, page)
        return _apply_orientation(image, int(page.tags.valueof(_ORIENTATION_TAG, 1)))


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except FrameError:
        raise
    # tifffile and its codecs raise arbitrary exception types on corrupt input.
    except Exception:
        raise FrameError("the TIFF image is truncated or corrupt") from None


def _convert_samples(samples: Image, page: Any) -> Image:
    """Convert H×W×S `samples` to a layout and dtype that a sensor_msgs/Image can carry."""
    if page.photometric.name == "PALETTE":
        return (page.colormap.T >> 8).astype(np.uint8)[samples[..., 0].astype(int)]
    is_integer_color = samples.dtype in (np.uint8, np.uint16)
    has_three_channels = samples.shape[2] >= 3
    if has_three_channels and is_integer_color:
        return samples[..., :3]
    if has_three_channels and not np.array_equal(samples[..., 0], samples[..., 1], equal_nan=True):
        color = np.nan_to_num(samples[..., :3].astype(np.float64)).clip(0)
        full_scale = next((scale for scale in (1, 255, 65535) if color.max() <= scale), color.max())
        return (color * (65535 / full_scale)).round().astype(np.uint16)
    image = samples[..., 0]
    if image.dtype == bool:
        image = image * np.uint8(255)
    if page.photometric.name == "MINISWHITE" and image.dtype.kind == "u":
        image = ~image
    if samples.shape[2] in (2, 4) and image.itemsize > 1:
        image = np.where(samples[..., -1] == 0, image.dtype.type(0), image)
    return image.astype(np.float64) if image.dtype.str[1:] in ("u4", "u8", "i8", "f2") else image


def _apply_orientation(image: Image, orientation: int) -> Image:
    """Rotate or mirror `image` as the TIFF Orientation tag, 1 to 8, specifies."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(image[::row_step, ::column_step])
