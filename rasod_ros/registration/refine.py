"""Local refinement: correlate tiles over all frames, then fit one homography to all tiles."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, optimize

from rasod_ros.imaging.homography import (
    get_image_corners,
    make_translation_matrix,
    transform_points,
)
from rasod_ros.imaging.types import Array, Matrix, Points, Size
from rasod_ros.registration.edges import ImagePyramidSequence

FINE_RESOLUTION = 150
"""The side length of the overlapping view, in grid pixels. A finer grid would overfit one depth
or one region of a lens."""
CHANCE_SIGNIFICANCE = 7.0
"""The significance that the best match of unrelated cameras reaches."""
MIN_SIGNIFICANCE = 10.0
"""The significance from which a match needs no confirmation by other frames."""

_COARSE_RESOLUTION = 80
# In grid pixels.
_TILE_SIZE = 20
_SEARCH_RADIUS = 6
_DISPLACEMENTS = np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1)
# The L2 penalty on each term of `_compute_motion_basis`. Adjacent cameras differ mainly by
# translation, scale and roll, so only the other terms are penalized.
_REGULARIZATION_WEIGHTS = np.array([0, 0, 0, 0, 1, 1, 1, 1]) * 0.02
_PARAMETER_COUNT = len(_REGULARIZATION_WEIGHTS)
# In grid pixels. A wide kernel averages over the depths that parallax separates.
_SMOOTHING_SIGMA = 1.5
_BOOTSTRAP_COUNT = 16


@dataclass(frozen=True)
class TileCorrelations:
    """The correlation of each tile of the overlapping view, near one homography."""

    homography: Matrix
    """From thermal to RGB pixels."""
    rgb_to_grid: Matrix
    """From RGB pixels to the grid that is divided into tiles."""
    grid_size: Size
    tile_centers: Points
    """T×2, in grid pixels."""
    scores: Array
    """T×S×S: the correlation for each vertical and horizontal displacement of a thermal tile."""

    @classmethod
    def from_sequences(
        cls,
        rgb: ImagePyramidSequence,
        thermal: ImagePyramidSequence,
        homography: Matrix,
        resolution: int,
    ) -> "TileCorrelations":
        """Correlate the views' overlap under `homography`, at about `resolution`² grid pixels."""
        outline = transform_points(homography, get_image_corners(thermal.size))
        top_left = np.clip(outline.min(0), 0, np.subtract(rgb.size, 2))
        extent = np.maximum(np.minimum(outline.max(0), rgb.size) - top_left, 2)
        scale = resolution / np.sqrt(extent.prod())
        tile_counts = np.clip(np.round(extent * scale / _TILE_SIZE), 1, 64).astype(int)
        grid_size = (int(tile_counts[0]) * _TILE_SIZE, int(tile_counts[1]) * _TILE_SIZE)
        rgb_to_grid = (
            make_translation_matrix(*np.divide(grid_size, 2))
            @ np.diag([scale, scale, 1])
            @ make_translation_matrix(*-(top_left + extent / 2))
        )
        scores = _correlate_tiles(
            rgb.compute_edge_fields(rgb_to_grid, grid_size),
            thermal.compute_edge_fields(rgb_to_grid @ homography, grid_size),
        )
        tile_indices = np.indices(tile_counts[::-1])[::-1].reshape(2, -1).T
        tile_centers = (tile_indices + 0.5) * _TILE_SIZE - 0.5
        return cls(homography, rgb_to_grid, grid_size, tile_centers, scores)

    def fit_homography(self) -> Matrix:
        """Return the thermal-to-RGB homography that maximizes the tiles' total correlation."""
        return self._optimize_parameters(np.zeros(_PARAMETER_COUNT), np.ones(len(self.scores)))

    def bootstrap_homographies(self) -> list[Matrix]:
        """Refit with random tile weights and initial values; the spread is the uncertainty."""
        rng = np.random.default_rng(0)
        return [
            self._optimize_parameters(rng.normal(0, 1, _PARAMETER_COUNT), tile_weights)
            for tile_weights in rng.exponential(size=(_BOOTSTRAP_COUNT, len(self.scores)))
        ]

    def compute_significance(self) -> float:
        """Return the correlation at `homography`, in standard deviations of the background."""
        is_background = np.hypot(*np.meshgrid(_DISPLACEMENTS, _DISPLACEMENTS)) >= 4
        background_std = np.sqrt((self.scores[:, is_background] ** 2).mean(1).sum())
        return float(self.scores[:, _SEARCH_RADIUS, _SEARCH_RADIUS].sum() / (background_std + 1e-9))

    def _optimize_parameters(self, initial_parameters: Array, tile_weights: Array) -> Matrix:
        basis = _compute_motion_basis(self.tile_centers, self.grid_size)
        # Weak tiles are upweighted, so that the fit is accurate over the entire view.
        peaks = np.abs(self.scores).max((1, 2))
        weights = tile_weights / np.sqrt(peaks + 0.3 * peaks.mean() + 1e-9)
        scores = self.scores * weights[:, None, None]
        scores /= np.abs(scores).max((1, 2)).sum() * 2 * np.pi * _SMOOTHING_SIGMA**2 + 1e-9

        def compute_cost_and_gradient(parameters: Array) -> tuple[float, Array]:
            # Gaussian smoothing makes each tile's score differentiable in its displacement.
            offsets = (_DISPLACEMENTS - (basis @ parameters)[..., None]) / _SMOOTHING_SIGMA
            gaussians = np.exp(-0.5 * offsets**2)
            derivatives = gaussians * offsets / _SMOOTHING_SIGMA
            x_kernels, y_kernels = np.stack([gaussians, derivatives], 2).transpose(1, 0, 2, 3)
            moments = y_kernels @ scores @ x_kernels.transpose(0, 2, 1)
            score_gradient = np.einsum("tc,tck->k", moments[:, (0, 1), (1, 0)], basis)
            penalty_gradient = _REGULARIZATION_WEIGHTS * parameters
            cost = 0.5 * penalty_gradient @ parameters - moments[:, 0, 0].sum()
            return float(cost), penalty_gradient - score_gradient

        solution = optimize.minimize(
            compute_cost_and_gradient,
            initial_parameters,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_SEARCH_RADIUS, _SEARCH_RADIUS)] * _PARAMETER_COUNT,
        )
        return self._compose_homography(solution.x)

    def _compose_homography(self, parameters: Array) -> Matrix:
        corners = get_image_corners(self.grid_size)
        displaced = corners + _compute_motion_basis(corners, self.grid_size) @ parameters
        update = cv2.getPerspectiveTransform(
            corners.astype(np.float32), displaced.astype(np.float32)
        )
        return np.linalg.inv(self.rgb_to_grid) @ update @ self.rgb_to_grid @ self.homography


def refine_homography(
    rgb: ImagePyramidSequence,
    thermal: ImagePyramidSequence,
    matrix: Matrix,
    resolutions: tuple[int, ...] = (_COARSE_RESOLUTION, FINE_RESOLUTION),
) -> TileCorrelations:
    """Refit `matrix` at each of `resolutions`, and return the correlations at the result."""
    for resolution in resolutions:
        matrix = TileCorrelations.from_sequences(rgb, thermal, matrix, resolution).fit_homography()
    return TileCorrelations.from_sequences(rgb, thermal, matrix, FINE_RESOLUTION)


def _correlate_tiles(rgb_fields: Array, thermal_fields: Array) -> Array:
    """Return the T×S×S cross-correlation of each tile, summed over the N×H×W fields."""
    window_shape = (_TILE_SIZE + 2 * _SEARCH_RADIUS,) * 2
    tile_counts = [length // _TILE_SIZE for length in rgb_fields.shape[1:]]
    tile_origins = np.s_[::_TILE_SIZE, ::_TILE_SIZE]
    cross_spectra = np.zeros((*tile_counts, *window_shape), np.complex64)
    for rgb_field, thermal_field in zip(rgb_fields, thermal_fields, strict=True):
        windows = sliding_window_view(np.pad(rgb_field, _SEARCH_RADIUS), window_shape)[tile_origins]
        tiles = sliding_window_view(thermal_field, (_TILE_SIZE, _TILE_SIZE))[tile_origins]
        cross_spectra += fft.fft2(windows) * fft.fft2(tiles, window_shape).conj()
    correlations = fft.ifft2(cross_spectra.reshape(-1, *window_shape)).real
    return correlations[:, : len(_DISPLACEMENTS), : len(_DISPLACEMENTS)].astype(float)


def _compute_motion_basis(points: Points, grid_size: Size) -> Array:
    """Return N×2×8 displacements: translation (2), scale, roll, stretch, shear, keystone (2)."""
    x, y = ((points - np.divide(grid_size, 2)) / (max(grid_size) / 2)).T
    one, zero = np.ones_like(x), np.zeros_like(x)
    x_terms = [one, zero, x, -y, x, y, x * x, x * y]
    y_terms = [zero, one, y, x, -y, x, x * y, y * y]
    return np.array([x_terms, y_terms]).transpose(2, 0, 1)
