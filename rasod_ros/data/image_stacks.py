"""Image files that may hold several frames: multi-page TIFF, and animated PNG and WebP."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image

from rasod_ros.data.images import read_image
from rasod_ros.errors import FrameError
from rasod_ros.imaging.tiff import decode_tiff_page, open_tiff_pages
from rasod_ros.imaging.types import Image, check_image_size

_TIFF_SUFFIXES = (".tif", ".tiff")
_ANIMATION_SUFFIXES = (".png", ".webp")
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError)


def count_frames(path: Path) -> int:
    """Return the number of frames in the image file `path`; 1 if it is unreadable."""
    with open_frames(path) as loaders:
        return len(loaders)


@contextmanager
def open_frames(path: Path) -> Iterator[list[Callable[[], Image]]]:
    """Yield a function for each frame of `path` that decodes it, or raises `FrameError`."""
    with ExitStack() as stack:
        loaders: list[Callable[[], Image]] = []
        # `read_image` reports why a file is unreadable.
        with suppress(*_PILLOW_ERRORS):
            if path.suffix.lower() in _TIFF_SUFFIXES:
                pages = stack.enter_context(open_tiff_pages(stack.enter_context(path.open("rb"))))
                loaders = [partial(decode_tiff_page, page) for page in pages]
            elif path.suffix.lower() in _ANIMATION_SUFFIXES:
                file = stack.enter_context(PIL.Image.open(path, formats=("PNG", "WEBP")))
                frame_count = min(getattr(file, "n_frames", 1), path.stat().st_size)
                loaders = [partial(_decode_animation, file, index) for index in range(frame_count)]
        if len(loaders) > 1:
            yield [partial(_load_frame, path, *indexed) for indexed in enumerate(loaders)]
        else:
            yield [partial(read_image, path)]


def _load_frame(path: Path, index: int, load_image: Callable[[], Image]) -> Image:
    try:
        return load_image()
    except _PILLOW_ERRORS as error:
        raise FrameError(f"{path}, frame {index}: {error}") from None


def _decode_animation(file: PIL.Image.Image, index: int) -> Image:
    check_image_size(*file.size)
    file.seek(index)
    return np.array(file if file.mode in ("L", "I", "I;16") else file.convert("RGB"))
