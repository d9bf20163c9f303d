"""The alignment file, which holds the homography from the thermal image to the RGB image."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import yaml
from msgspec import Meta

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.homography import make_scaling_matrix
from rasod_ros.imaging.types import Matrix, Size
from rasod_ros.utils.files import write_text_atomically
from rasod_ros.utils.schema import Settings, parse_settings, read_yaml

FORMAT_VERSION = 1
# Relative aspect ratio tolerances: against the stored sizes, and between unaligned cameras.
_STORED_ASPECT_TOLERANCE = 0.02
_UNALIGNED_ASPECT_TOLERANCE = 0.03

_MatrixRow = tuple[float, float, float]
_PixelCount = Annotated[int, Meta(ge=1)]


class Alignment(Settings, frozen=True):
    """The content of an alignment file. The field names are its YAML keys."""

    homography: tuple[_MatrixRow, _MatrixRow, _MatrixRow]
    """Maps thermal (x, y, 1) to RGB pixels; (0, 0) is the center of the top-left pixel."""
    rgb_size: tuple[_PixelCount, _PixelCount] | None = None
    """The (width, height) at estimation. If set, the homography is rescaled for other sizes."""
    thermal_size: tuple[_PixelCount, _PixelCount] | None = None
    undistorted: bool | None = None
    """Whether it was estimated on undistorted frames; None if unknown."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Alignment":
        """Read the alignment file at `path`.

        Raises:
            SettingsError: The file is unreadable or invalid, has an unsupported format version,
                or holds a singular homography.
        """
        values = read_yaml(Path(path).expanduser())
        if not isinstance(values, dict):
            raise SettingsError(f"{path} has no `homography`; create the file with `rasod align`")
        version = str(values.get("format_version"))
        if version.isdecimal() and int(version) != FORMAT_VERSION:
            raise SettingsError(
                f"{path} has format version {version}; upgrade rasod_ros to read it"
            )
        alignment = parse_settings(cls, values, origin=str(path))
        matrix = np.array(alignment.homography)
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
            raise SettingsError(
                f"{path}: the homography cannot be inverted; run `rasod align` again"
            )
        return alignment

    @classmethod
    def from_matrix(
        cls, matrix: Matrix, rgb_size: Size | None, thermal_size: Size | None, *, undistorted: bool
    ) -> "Alignment":
        """Create an alignment from a 3×3 `matrix`, normalized and rounded to 9 digits."""
        rows = tuple(tuple(float(f"{value:.9g}") for value in row) for row in matrix / matrix[2, 2])
        return cls(rows, rgb_size, thermal_size, undistorted)  # type: ignore[arg-type]

    def save(self, path: Path) -> None:
        """Write the alignment to `path` atomically, as YAML."""
        text = yaml.safe_dump(msgspec.to_builtins(self), default_flow_style=None, sort_keys=False)
        write_text_atomically(path, text)

    def get_matrix(self, rgb_size: Size, thermal_size: Size) -> Matrix:
        """Return the homography, rescaled for frames of `rgb_size` and `thermal_size`."""
        thermal_to_stored = make_scaling_matrix(thermal_size, self.thermal_size or thermal_size)
        stored_to_rgb = make_scaling_matrix(self.rgb_size or rgb_size, rgb_size)
        return stored_to_rgb @ np.array(self.homography) @ thermal_to_stored

    def describe_mismatch(self, rgb_size: Size, thermal_size: Size, *, undistorted: bool) -> str:
        """Return a warning if the alignment does not apply to the frames, or else "".

        It does not apply if `undistorted`, or the aspect ratio of `rgb_size` relative to that of
        `thermal_size`, differs from the stored value.
        """
        if self.undistorted not in (None, undistorted):
            expected = "undistorted" if self.undistorted else "distorted"
            return (
                f"the alignment was estimated on {expected} frames, and these are not; check "
                "`undistort` and camera_info, or run `rasod align` again"
            )
        stored_sizes = (self.rgb_size or rgb_size, self.thermal_size or thermal_size)
        rgb_scale, thermal_scale = np.divide((rgb_size, thermal_size), stored_sizes)
        scale_x, scale_y = rgb_scale / thermal_scale
        if abs(scale_x / scale_y - 1) > _STORED_ASPECT_TOLERANCE:
            labels = ("{}x{}".format(*size) for size in (*stored_sizes, rgb_size, thermal_size))
            return (
                "the alignment was estimated for RGB {} and thermal {}, not for the aspect ratios "
                "of {} and {}; check the thermal crop, or run `rasod align` again"
            ).format(*labels)
        return ""


def describe_aspect_mismatch(rgb_size: Size, thermal_size: Size) -> str:
    """Return a warning if `rgb_size` and `thermal_size` differ in aspect ratio; empty if not."""
    (rgb_width, rgb_height), (thermal_width, thermal_height) = rgb_size, thermal_size
    relative_aspect = rgb_width * thermal_height / (rgb_height * thermal_width)
    if abs(relative_aspect - 1) <= _UNALIGNED_ASPECT_TOLERANCE:
        return ""
    return (
        f"RGB is {rgb_width}x{rgb_height} and thermal {thermal_width}x{thermal_height}, "
        "so their views differ; run `rasod align` and set `alignment`"
    )
