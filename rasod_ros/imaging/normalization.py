"""Conversion of decoded camera images to the 8-bit images that the network expects."""

from functools import cache

import cv2
import numpy as np

from rasod_ros.errors import FrameError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.ignore_mask import IgnoreMask
from rasod_ros.imaging.thermal_layout import ThermalCropper, ThermalPlanes
from rasod_ros.imaging.thermal_range import ToneCurve, estimate_tone_curve
from rasod_ros.imaging.types import Array, Camera, Image, check_image_size, get_image_size
from rasod_ros.parameters import Palette, Parameters


def normalize_rgb(image: Image) -> Image:
    """Convert a grayscale, RGB or RGBA `image` of uint8 or uint16 to H×W×3 uint8.

    Raises:
        FrameError: The dtype, shape or size is unsupported.
    """
    image = _validate_image(image, "rgb")
    if image.dtype == np.uint16:
        image = cv2.convertScaleAbs(image, alpha=1 / 257)
    if image.dtype != np.uint8:
        raise FrameError(f"the rgb image is {image.dtype}; pass uint8 from 0 to 255, or uint16")
    if image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(image, cv2.COLOR_RGBA2RGB) if image.shape[2] == 4 else image


class ThermalNormalizer:
    """Converts the images of one thermal stream to white-hot H×W uint8.

    Raw counts and temperatures are mapped by a tone curve that is smoothed across calls. 8-bit
    grayscale has passed the camera's gain control and is not rescaled. False color is converted to
    BT.601 luminance, which increases with temperature in iron-like palettes.

    Args:
        palette: The camera's color map.
        crop_rows: The minimum number of rows to remove at the top and at the bottom. Telemetry
            rows and a temperature plane are removed in any case.
    """

    def __init__(self, palette: Palette = "iron", crop_rows: tuple[int, int] = (0, 0)) -> None:
        self.ignore_mask: Image | None = None
        """Nonzero where pixels are excluded from the range. It is resized to the cropped image."""
        self._palette = palette
        self._cropper = ThermalCropper(crop_rows)
        self._tone_curve: ToneCurve | None = None
        self._skipped_image_count = 0

    def __call__(self, image: Image) -> Image:
        """Normalize the stream's next `image`.

        Raises:
            FrameError: The array is unsupported, has no finite value, or is empty after cropping.
        """
        return self.normalize_planes(self.crop_image(image))

    def crop_image(self, image: Image) -> ThermalPlanes:
        """Perform the first step of a call: validate `image` and separate its planes."""
        return self._cropper(_validate_image(image, "thermal"))

    def normalize_planes(self, planes: ThermalPlanes) -> Image:
        """Perform the second step of a call: convert `planes` to white-hot uint8."""
        gray = self._convert_to_gray(planes.pixels)
        return cv2.bitwise_not(gray) if self._palette == "black_hot" else gray

    def skip_image(self) -> None:
        """Count an image that is not normalized, so that the smoothing keeps its time constant."""
        self._skipped_image_count += 1

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> "ThermalNormalizer":
        """Create a normalizer with the palette, crop and `ignore_mask` of `parameters`."""
        crop_rows = (parameters.thermal_crop_top, parameters.thermal_crop_bottom)
        normalizer = cls(parameters.thermal_palette, crop_rows)
        if parameters.ignore_mask:
            alignment = Alignment.load(parameters.alignment) if parameters.alignment else None
            sizes = (alignment.rgb_size, alignment.thermal_size) if alignment else (None, None)
            ignore_mask = IgnoreMask(parameters.ignore_mask)
            normalizer.ignore_mask = ignore_mask.warp_to_thermal(alignment, *sizes)
        return normalizer

    def _convert_to_gray(self, image: Image) -> Image:
        if image.ndim == 3:
            if self._palette == "rainbow" and image.dtype == np.uint8:
                return _build_rainbow_lookup_table()[tuple(np.moveaxis(image[..., :3] >> 3, 2, 0))]
            if image.dtype != np.uint8:
                image = image.astype(np.float32)
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if image.dtype == np.uint8:
            return image
        curve = estimate_tone_curve(image, self.ignore_mask)
        if self._tone_curve:
            curve = self._tone_curve.smooth_toward(curve, 1 + self._skipped_image_count)
        self._tone_curve, self._skipped_image_count = curve, 0
        return self._tone_curve.map_image(image)


@cache
def _build_rainbow_lookup_table() -> Array:
    """Map each RGB color, at 5 bits per channel, to the index of the nearest jet color."""
    jet_bgr = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_JET).reshape(256, 3)
    palette = jet_bgr[:, ::-1].astype(np.float32)
    colors = np.indices((32, 32, 32), np.float32).reshape(3, -1).T * 8 + 3.5
    similarity = colors @ palette.T - 0.5 * (palette**2).sum(1)
    return similarity.argmax(1).astype(np.uint8).reshape(32, 32, 32)


def _validate_image(image: Image, camera: Camera) -> Image:
    """Return `image` as a contiguous array in native byte order, or raise `FrameError`."""
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        actual_type = getattr(image, "dtype", type(image).__name__)
        raise FrameError(f"the {camera} image is a {actual_type}; pass a numeric NumPy array")
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in (3, 4)):
        raise FrameError(f"the {camera} image has shape {image.shape}; pass HxW or HxWx3")
    check_image_size(*get_image_size(image))
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))
