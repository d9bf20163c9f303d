"""Measurements of alignments on one window of frames."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.homography import get_image_corners, make_scaling_matrix, transform_points
from rasod_ros.imaging.types import Matrix
from rasod_ros.registration.edges import ImagePyramidSequence
from rasod_ros.registration.orientation import (
    describe_orientation,
    iter_reoriented_homographies,
    search_reoriented_homographies,
)
from rasod_ros.registration.refine import (
    CHANCE_SIGNIFICANCE,
    FINE_RESOLUTION,
    TileCorrelations,
    refine_homography,
)
from rasod_ros.registration.result import compute_mean_displacement, is_plausible_homography
from rasod_ros.registration.samples import FrameSample, SampledFrames
from rasod_ros.registration.search import search_homographies

# As fractions of the RGB width: the displacement that is tolerated on average over the view, and
# at its center. Parallax and lens distortion leave registered rigs with up to 1.8% and 1.5%.
_MEAN_TOLERANCE, _CENTER_TOLERANCE = 0.02, 0.017
_SEARCH_CANDIDATE_COUNT = 3
_MAX_SEARCH_FRAME_COUNT, _MAX_REORIENTED_FRAME_COUNT = 8, 4


class Displacement(NamedTuple):
    """The distance between two alignments."""

    mean_pixels: float
    """The mean over the shared view, in pixels of the RGB frame."""
    tolerance_ratio: float
    """Above 1, the alignments are different."""


class FrameWindow:
    """The edge pyramids of `samples`. Every matrix maps downscaled thermal to RGB pixels."""

    def __init__(self, samples: Sequence[FrameSample]) -> None:
        self._frames = SampledFrames.from_samples(samples, samples[-1].camera_models)
        self._rgb = ImagePyramidSequence(self._frames.rgb)
        self._thermal = ImagePyramidSequence(self._frames.thermal)
        self.sizes = self._frames.rgb_size, self._frames.thermal_size
        """The RGB and thermal sizes before downscaling."""

    def get_matrix(self, alignment: Alignment | None) -> Matrix:
        """Return the matrix of `alignment`, where None stretches thermal over the RGB frame."""
        if alignment is None:
            return make_scaling_matrix(self._thermal.size, self._rgb.size)
        return self._frames.scale_from_full_resolution(alignment.get_matrix(*self.sizes))

    def make_alignment(self, matrix: Matrix) -> Alignment:
        """Return `matrix` as an alignment of the full-resolution frames."""
        return Alignment.from_matrix(
            self._frames.scale_to_full_resolution(matrix),
            *self.sizes,
            undistorted=self._frames.camera_models.has_distortion,
        )

    def correlate_tiles(self, matrix: Matrix) -> TileCorrelations:
        """Return the correlations near `matrix`."""
        return TileCorrelations.from_sequences(self._rgb, self._thermal, matrix, FINE_RESOLUTION)

    def refine_matrices(self, matrices: Iterable[Matrix]) -> list[TileCorrelations]:
        """Return the correlations at the best fit near each of `matrices`, if it is plausible."""
        matches = (refine_homography(self._rgb, self._thermal, matrix) for matrix in matrices)
        size = self._thermal.size
        return [match for match in matches if is_plausible_homography(match.homography, size)]

    def search_upright_matrices(self) -> list[Matrix]:
        """Return the best matrices with a small roll, and any that is only mirrored or rotated."""
        rgb = self._rgb.subsample_frames(_MAX_SEARCH_FRAME_COUNT)
        thermal = self._thermal.subsample_frames(_MAX_SEARCH_FRAME_COUNT)
        return search_homographies(rgb, thermal, _SEARCH_CANDIDATE_COUNT) + [
            matrix
            for matrix in iter_reoriented_homographies(thermal.size, rgb.size)
            if self.correlate_tiles(matrix).compute_significance() > CHANCE_SIGNIFICANCE / 2
        ]

    def search_reoriented_matrices(self) -> Iterable[Matrix]:
        """Return the best matrix in each mirrored or rotated orientation."""
        stride = math.ceil(len(self._rgb) / _MAX_REORIENTED_FRAME_COUNT)
        return search_reoriented_homographies(
            self._frames.rgb[::stride], self._frames.thermal[::stride]
        )

    def measure_displacement(self, reference: Matrix, other_matrix: Matrix) -> Displacement:
        """Return the distance of `other_matrix` from `reference`."""
        thermal_size, rgb_size = self._thermal.size, self._rgb.size
        mean = (
            compute_mean_displacement(reference, other_matrix, thermal_size, rgb_size) / rgb_size[0]
        )
        center = get_image_corners(thermal_size).mean(0)
        offset = transform_points(reference, center) - transform_points(other_matrix, center)
        center_ratio = float(np.linalg.norm(offset)) / rgb_size[0] / _CENTER_TOLERANCE
        return Displacement(mean * self.sizes[0][0], max(mean / _MEAN_TOLERANCE, center_ratio))

    def describe_orientation(self, matrix: Matrix, reference: Matrix) -> str:
        """Return how `matrix` is mirrored or rotated relative to `reference`, or else ""."""
        return describe_orientation(matrix @ np.linalg.inv(reference), self._rgb.size)
