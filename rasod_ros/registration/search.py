"""Coarse search: exhaustive over scale and roll, with FFT correlation over translation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy import fft

from rasod_ros.imaging.homography import (
    make_point_grid,
    make_scaling_matrix,
    make_translation_matrix,
    transform_points,
)
from rasod_ros.imaging.types import Array, Matrix, Size
from rasod_ros.registration.edges import ImagePyramidSequence

# The narrower view is resampled to this area, so that half a step of scale or roll moves its
# corners by about one pixel.
_TEMPLATE_PIXEL_COUNT = 72 * 54
_SCALES = 1.05 ** np.arange(0.5, 19)
_ROLLS_DEGREES = (-9, -6, -3, 0, 3, 6, 9)
# The fraction of the narrower view that may lie beyond a border of the wider one.
_MAX_OVERHANG_FRACTION = 0.35
# Candidates closer than this fraction of the RGB width are duplicates.
_MIN_SEPARATION_FRACTION = 0.04


@dataclass(frozen=True)
class HomographyCandidate:
    """A homography, with its correlation in standard deviations of the background."""

    matrix: Matrix
    score: float


def search_homographies(
    rgb: ImagePyramidSequence,
    thermal: ImagePyramidSequence,
    max_count: int,
    rolls_degrees: Sequence[int] = _ROLLS_DEGREES,
) -> list[Matrix]:
    """Return up to `max_count` distinct thermal-to-RGB homographies, by descending score.

    `rolls_degrees` must be symmetric about 0.
    """
    # Pixels are square, unless a driver has resized one image to another aspect ratio.
    stretch = (rgb.size[1] / rgb.size[0]) / (thermal.size[1] / thermal.size[0])
    candidates: list[HomographyCandidate] = []
    for pixel_aspect in (1.0, stretch) if abs(np.log(stretch)) > 0.04 else (1.0,):
        candidates += _match_templates(thermal, rgb, pixel_aspect, rolls_degrees)
        candidates += [
            HomographyCandidate(np.linalg.inv(candidate.matrix), candidate.score)
            for candidate in _match_templates(rgb, thermal, 1 / pixel_aspect, rolls_degrees)
        ]
    points = make_point_grid(thermal.size, 4)
    min_separation = _MIN_SEPARATION_FRACTION * rgb.size[0]
    matrices: list[Matrix] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        mapped_points = transform_points(candidate.matrix, points)
        offsets = (mapped_points - transform_points(matrix, points) for matrix in matrices)
        if all(np.hypot(*offset.T).mean() > min_separation for offset in offsets):
            matrices.append(candidate.matrix)
        if len(matrices) == max_count:
            break
    return matrices


def _match_templates(
    narrow_view: ImagePyramidSequence,
    wide_view: ImagePyramidSequence,
    pixel_aspect: float,
    rolls_degrees: Sequence[int],
) -> Iterator[HomographyCandidate]:
    """Yield the best map from `narrow_view` to `wide_view` for each scale and roll.

    `pixel_aspect` is the height-to-width ratio of a `narrow_view` pixel, measured in `wide_view`.
    """
    extent = np.multiply(narrow_view.size, (1, pixel_aspect))
    template_size = _round_size(extent * np.sqrt(_TEMPLATE_PIXEL_COUNT / extent.prod()))
    center = (np.subtract(template_size, 1) / 2).tolist()
    template_matrices = [
        np.vstack([cv2.getRotationMatrix2D(center, roll_degrees, 1), (0, 0, 1)])
        @ make_scaling_matrix(narrow_view.size, template_size)
        for roll_degrees in rolls_degrees
    ]
    conjugate_templates = np.stack(
        [
            narrow_view.compute_edge_fields(matrix, template_size).conj()
            for matrix in template_matrices
        ]
    )
    overhang = np.array(_round_size(np.multiply(template_size, _MAX_OVERHANG_FRACTION)))

    @lru_cache(maxsize=1)
    def compute_conjugate_spectra(row_count: int, column_count: int) -> Array:
        # The unnormalized inverse FFT of the conjugate equals the conjugate of the FFT.
        return fft.ifft2(conjugate_templates, (row_count, column_count), norm="forward")

    for scale in _SCALES:
        grid_scale = scale * np.sqrt(_TEMPLATE_PIXEL_COUNT / np.prod(wide_view.size))
        grid_size = _round_size(np.multiply(wide_view.size, grid_scale))
        wide_to_grid = make_scaling_matrix(wide_view.size, grid_size)
        # Rounded up to a multiple of 16, so that consecutive scales reuse the cached spectra.
        fft_size = -(-(np.maximum(grid_size, template_size) + overhang) // 16) * 16
        fft_shape = tuple(fft_size[::-1].tolist())
        spectrum = fft.fft2(wide_view.compute_edge_fields(wide_to_grid, grid_size), fft_shape)
        width, height = np.maximum(np.subtract(grid_size, template_size), 0) + 2 * overhang + 1
        for narrow_to_template, conjugate_spectrum in zip(
            template_matrices, compute_conjugate_spectra(*fft_shape), strict=True
        ):
            correlation = fft.ifft2((conjugate_spectrum * spectrum).sum(0)).real
            correlation = np.roll(correlation, overhang, (1, 0))[:height, :width]
            _, peak, _, peak_location = cv2.minMaxLoc(correlation)
            translation = make_translation_matrix(*(peak_location - overhang))
            matrix = np.linalg.inv(wide_to_grid) @ translation @ narrow_to_template
            yield HomographyCandidate(matrix, peak / (float(correlation.std()) + 1e-9))


def _round_size(extent: Array) -> Size:
    return max(round(extent[0]), 1), max(round(extent[1]), 1)
