"""The standard measures of salient object detection, for one saliency map and its mask.

`saliency` is always a float array in [0, 1], and `mask` a boolean array of the same shape. The
results equal those of PySODMetrics, whose version limits exclude Python 3.14 at run time.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from rasod_ros.imaging.types import Array, Image

_EPSILON = float(np.spacing(1))
_THRESHOLD_COUNT = 256
_F_BETA_SQUARED = 0.3


def compute_measures(saliency: Image, mask: Image) -> dict[str, Array | float]:
    """Return every measure of one frame.

    The keys are `s_measure`, `f_weighted`, `mae`, and `_adaptive` and `_curve` after `f` and `e`. A
    curve has one value per 8-bit threshold, from 255 down to 0. The adaptive threshold is twice
    the mean saliency, and at most 1.
    """
    levels = (saliency * 255).astype(np.uint8)
    curve_counts = [
        np.bincount(levels[region], minlength=_THRESHOLD_COUNT)[::-1].cumsum()
        for region in (mask, ~mask)
    ]
    predicted_mask = saliency >= min(2 * saliency.mean(), 1)
    adaptive_counts = [np.array(np.sum(predicted_mask & region)) for region in (mask, ~mask)]
    return {
        "s_measure": compute_s_measure(saliency, mask),
        "f_weighted": _compute_weighted_f_measure(saliency, mask),
        "mae": float(np.abs(saliency - mask).mean()),
        "f_curve": _compute_f_measure(curve_counts[0], curve_counts[1], mask),
        "e_curve": _compute_e_measure(curve_counts[0], curve_counts[1], mask),
        "f_adaptive": float(_compute_f_measure(adaptive_counts[0], adaptive_counts[1], mask)),
        "e_adaptive": float(_compute_e_measure(adaptive_counts[0], adaptive_counts[1], mask)),
    }


def compute_s_measure(saliency: Image, mask: Image) -> float:
    """Return the structure measure (Fan et al., 2017; alpha 0.5) of `saliency`, in [0, 1]."""
    foreground_fraction = mask.mean()
    if foreground_fraction in (0, 1):
        return float(1 - np.abs(saliency - mask).mean())
    object_score = sum(
        weight * _compute_object_similarity(values)
        for weight, values in (
            (foreground_fraction, saliency[mask]),
            (1 - foreground_fraction, 1 - saliency[~mask]),
        )
    )
    # The quadrants meet after the centroid's row and column, as with MATLAB's 1-based indices.
    splits = np.argwhere(mask).mean(axis=0).round().astype(int) + 1
    quadrants = product(*((slice(split), slice(split, None)) for split in splits))
    region_score = sum(
        mask[quadrant].size / mask.size * _compute_ssim(saliency[quadrant], mask[quadrant])
        for quadrant in quadrants
        if mask[quadrant].size
    )
    return max(0.0, float(object_score + region_score) / 2)


def _compute_object_similarity(values: Array) -> float:
    mean, std = values.mean(), values.std(ddof=1) if values.size > 1 else 0
    return float(2 * mean / (mean**2 + 1 + std + _EPSILON))


def _compute_ssim(saliency: Image, mask: Image) -> float:
    saliency_mean, mask_mean = saliency.mean(), mask.mean()
    saliency_residual, mask_residual = saliency - saliency_mean, mask - mask_mean
    degrees_of_freedom = mask.size - 1 + _EPSILON
    covariance = np.sum(saliency_residual * mask_residual) / degrees_of_freedom
    variance_sum = (np.sum(saliency_residual**2) + np.sum(mask_residual**2)) / degrees_of_freedom
    numerator = 4 * saliency_mean * mask_mean * covariance
    denominator = (saliency_mean**2 + mask_mean**2) * variance_sum
    return 1.0 if numerator == denominator == 0 else float(numerator / (denominator + _EPSILON))


def _compute_f_measure(true_positives: Array, false_positives: Array, mask: Image) -> Array:
    """Return the F-measure for each pair of pixel counts; 0 without a true positive."""
    denominator = _F_BETA_SQUARED * mask.sum() + true_positives + false_positives
    return (1 + _F_BETA_SQUARED) * true_positives / np.maximum(denominator, _EPSILON)


def _compute_e_measure(true_positives: Array, false_positives: Array, mask: Image) -> Array:
    """Return the enhanced-alignment measure (Fan et al., 2018) for each pair of pixel counts."""
    foreground_count = mask.sum()
    confusion_matrix = {
        (1, 1): true_positives,
        (1, 0): false_positives,
        (0, 1): foreground_count - true_positives,
        (0, 0): mask.size - foreground_count - false_positives,
    }
    if foreground_count in (0, mask.size):
        alignment_sum = confusion_matrix[0, 0] + confusion_matrix[1, 1]
    else:
        alignment_sum = np.zeros(np.shape(true_positives))
        for (predicted_label, true_label), pixel_count in confusion_matrix.items():
            predicted_bias = predicted_label - (true_positives + false_positives) / mask.size
            true_bias = true_label - foreground_count / mask.size
            energy = predicted_bias**2 + true_bias**2 + _EPSILON
            alignment_sum += pixel_count * (2 * predicted_bias * true_bias / energy + 1) ** 2 / 4
    # The published tables divide by one less than the pixel count.
    return alignment_sum / (mask.size - 1 + _EPSILON)


def _compute_weighted_f_measure(saliency: Image, mask: Image) -> float:
    """Return the weighted F-measure (Margolin et al., 2014); 0 for an empty mask."""
    if not mask.any():
        return 0.0
    error = np.abs(saliency - mask)
    distance, nearest_index = ndimage.distance_transform_edt(~mask, return_indices=True)
    # Background pixels take the nearest foreground error, so that none is blurred into the object.
    blurred_error = ndimage.gaussian_filter(
        error[tuple(nearest_index)], sigma=5, truncate=3 / 5, mode="constant"
    )
    recall = 1 - np.minimum(error, blurred_error)[mask].mean()
    true_positives = recall * mask.sum()
    false_positives = np.sum((error * (2 - 0.5 ** (distance / 5)))[~mask])
    precision = true_positives / (true_positives + false_positives + _EPSILON)
    return float(2 * precision * recall / (precision + recall + _EPSILON))
