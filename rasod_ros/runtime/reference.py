"""A model's expected output for a test pattern, against which each backend is verified."""

import cv2
import numpy as np

from rasod_ros.errors import BackendError
from rasod_ros.imaging.types import Array, Image
from rasod_ros.runtime.raw_output import InferenceFunction
from rasod_ros.utils.schema import Settings

# Bounds on mean(|error|) / (1 + mean(|expected|)) for each map. The fp32 bound allows for TF32.
_TOLERANCES = {"fp32": 0.005, "fp16": 0.02, "bf16": 0.05, "int8": 0.15}
_THUMBNAIL_SIZE = (16, 16)


class ReferenceOutput(Settings, frozen=True):
    """The downsampled output for `make_test_pattern`. Exported models store these field names."""

    size: int
    """The input size, in pixels a side."""
    thumbnails: bytes
    """The logits and the four auxiliary maps, each 16×16, as little-endian float32."""

    @classmethod
    def from_inference(cls, run_inference: InferenceFunction, input_size: int) -> "ReferenceOutput":
        """Record the output of `run_inference` for the test pattern at `input_size`."""
        thumbnails = _compute_thumbnails(run_inference, input_size)
        return cls(input_size, thumbnails.astype("<f4").tobytes())

    def verify_inference(
        self, run_inference: InferenceFunction, precision: str, *, runtime_name: str
    ) -> None:
        """Raise `BackendError` if `run_inference` deviates by more than `precision` allows.

        `runtime_name` is the subject of the error message.
        """
        actual = _compute_thumbnails(run_inference, self.size)
        expected = np.frombuffer(self.thumbnails, "<f4").reshape(actual.shape)
        error = (np.abs(actual - expected).mean(1) / (1 + np.abs(expected).mean(1))).max()
        tolerance = _TOLERANCES[precision]
        if not error < tolerance:  # This form also rejects NaN.
            fix_hint = "set another backend" if precision == "fp32" else "set precision to fp32"
            raise BackendError(
                f"{runtime_name} in {precision} deviates from the model's reference output by "
                f"{error:.1%} (tolerance {tolerance:.1%}); {fix_hint}"
            )


def make_test_pattern(input_size: int) -> tuple[Image, Image]:
    """Return RGB and thermal images, `input_size` pixels a side, of a warm sphere on a tiled wall.

    Stored references depend on every pixel, so the arithmetic is integer and must not change.
    """
    y, x = np.indices((input_size, input_size)) * 256 // input_size
    texture = (x // 32 * 7 + y // 16 * 13) % 11 * 4 + (x * y) % 7
    depth = 60**2 - (x - 110) ** 2 - (y - 140) ** 2
    foreground = [170 + depth // 60, 50 + depth // 90, 30 + depth // 120, 160 + depth // 90]
    background = [110 + texture, 100 + texture, 90 + texture, 60 + texture // 2 + y // 8]
    *rgb_channels, thermal = np.where(depth > 0, foreground, background).astype(np.uint8)
    return np.dstack(rgb_channels), thermal


def _compute_thumbnails(run_inference: InferenceFunction, input_size: int) -> Array:
    output = run_inference(*make_test_pattern(input_size))
    maps = [output.logits, *(output.maps[index] for index in range(output.maps.shape[0]))]
    return np.stack(
        [cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() for image in maps]
    )
