"""Reading of image and mask files."""

from pathlib import Path

from rasod_ros.data.masks import binarize_mask
from rasod_ros.errors import FrameError
from rasod_ros.imaging.compression import decompress_image
from rasod_ros.imaging.types import Image
from rasod_ros.utils.files import read_bounded_file

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
# The largest supported image, 64 megapixels, in three uncompressed 16-bit channels, with a margin.
_MAX_FILE_MEBIBYTES = 512
JPEG_SIGNATURE = b"\xff\xd8"


def read_image(path: Path) -> Image:
    """Decode `path` as H×W or RGB-ordered H×W×3, at its stored bit depth.

    Raises:
        FrameError: The file cannot be read or decoded.
    """
    return _decode_file(path, _read_file(path))


def read_mask(path: Path) -> Image:
    """Decode `path` as a boolean H×W mask. Raise `FrameError` as `read_image` does."""
    content = _read_file(path)
    return binarize_mask(_decode_file(path, content), is_jpeg=content.startswith(JPEG_SIGNATURE))


def _read_file(path: Path) -> bytes:
    return read_bounded_file(path, _MAX_FILE_MEBIBYTES, file_type="an image", error_type=FrameError)


def _decode_file(path: Path, content: bytes) -> Image:
    try:
        return decompress_image(content)
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from None
