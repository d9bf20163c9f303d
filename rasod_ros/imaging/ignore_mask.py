"""The `ignore_mask` image, which marks the parts of the RGB frame where nothing counts."""

from pathlib import Path

import cv2
import numpy as np

from rasod_ros.errors import FrameError, SettingsError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.compression import decompress_image
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.types import Image, Size, get_image_size
from rasod_ros.utils.files import read_bounded_file

_MAX_FILE_MEBIBYTES = 64
_THERMAL_MASK_SIZE = (256, 256)


class IgnoreMask:
    """The image file at `path`: nonzero where ignored. It is stretched over the RGB frame.

    Raises:
        SettingsError: The file is not a readable lossless image, or it covers the entire frame.
    """

    def __init__(self, path: str) -> None:
        try:
            content = read_bounded_file(
                Path(path).expanduser(),
                _MAX_FILE_MEBIBYTES,
                file_type="a mask",
                error_type=FrameError,
            )
            if content.startswith(b"\xff\xd8"):
                raise FrameError("JPEG's noise makes black pixels nonzero; save it as PNG")
            image = decompress_image(content)
        except FrameError as error:
            raise SettingsError(f"cannot use ignore_mask {path}: {error}") from None
        self._mask = (image != 0).reshape(*image.shape[:2], -1).any(2) * np.uint8(255)
        if self._mask.all():
            raise SettingsError(
                f"ignore_mask {path} is nonzero everywhere; make the pixels to keep black"
            )
        self._is_ignored: Image = self._mask > 0

    def fill_ignored(self, saliency: Image, value: float) -> Image:
        """Return a copy of the map `saliency` with `value` at every pixel that the mask touches."""
        if self._is_ignored.shape != saliency.shape:
            self._is_ignored = self._resize_mask(get_image_size(saliency)) > 0
        filled = saliency.copy()
        filled[self._is_ignored] = value
        return filled

    def warp_to_thermal(
        self, alignment: Alignment | None, rgb_size: Size | None, thermal_size: Size | None
    ) -> Image:
        """Return a mask that covers the thermal view, whose frames `alignment` maps to RGB.

        Without `alignment`, `rgb_size` or `thermal_size`, the cameras are taken to share one view.
        """
        mask = self._resize_mask(_THERMAL_MASK_SIZE)
        if alignment is None or rgb_size is None or thermal_size is None:
            return mask
        thermal_to_rgb = (
            make_scaling_matrix(rgb_size, _THERMAL_MASK_SIZE)
            @ alignment.get_matrix(rgb_size, thermal_size)
            @ make_scaling_matrix(_THERMAL_MASK_SIZE, thermal_size)
        )
        # A robot's body that reaches the border of the RGB frame continues beyond it.
        return cv2.warpPerspective(
            mask,
            thermal_to_rgb,
            _THERMAL_MASK_SIZE,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def _resize_mask(self, size: Size) -> Image:
        return cv2.resize(self._mask, size, interpolation=cv2.INTER_AREA)
