"""Selection of the frames that are most useful for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rasod_ros.imaging.types import Array, Image
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.result import Result

_THUMBNAIL_SIZE = (32, 24)
# Frames are near-duplicates if no thumbnail pixel differs by this many 8-bit levels. A thumbnail
# averages sensor noise away, but an object of 1/32 of the width still changes one pixel.
_MIN_DISTINCT_LEVELS = 12
# An object area, as a fraction of the frame, that keeps the scores of empty frames near 0.
_AREA_OFFSET = 0.002


@dataclass(frozen=True, eq=False)
class FrameScores:
    """The properties of one frame that determine its selection."""

    descriptor: Array
    """The zero-mean gray thumbnails of both cameras, flattened."""
    uncertainty: float
    """The expected misclassified area, relative to the salient area."""
    disagreement: float
    """From 0 to 1: the difference between the RGB-only and the thermal-only saliency."""


def score_frame(result: Result, detector: Detector) -> FrameScores:
    """Score the frame of `result`. With both cameras, `detector` also runs on each alone."""
    rgb, thermal = result.inputs.rgb, result.inputs.thermal
    disagreement = 0.0
    if rgb is not None and thermal is not None:
        rgb_saliency = detector(rgb, None).coarse_saliency
        thermal_saliency = detector(None, thermal).coarse_saliency
        union_area = np.maximum(rgb_saliency, thermal_saliency).mean() + _AREA_OFFSET
        disagreement = float(np.abs(rgb_saliency - thermal_saliency).mean() / union_area)
    return FrameScores(
        np.concatenate([_make_thumbnail(rgb), _make_thumbnail(thermal)]),
        float(result.uncertainty.mean() / (result.saliency.mean() + _AREA_OFFSET)),
        disagreement,
    )


def select_frames(frames: Sequence[FrameScores], max_count: int) -> list[int]:
    """Return the ascending indices of up to `max_count` of `frames`, without near-duplicates.

    This is farthest-point sampling, in which a frame's distance counts up to three times as much
    if it ranks high in uncertainty and in disagreement.
    """
    if not frames:
        return []
    descriptors = np.stack([frame.descriptor for frame in frames])
    weights = (
        1
        + _compute_ranks([frame.uncertainty for frame in frames])
        + _compute_ranks([frame.disagreement for frame in frames])
    )
    distances = np.full(len(frames), np.inf)
    indices = [int(weights.argmax())]
    while len(indices) < max_count:
        differences = descriptors - descriptors[indices[-1]]
        is_distinct = np.abs(differences).max(1) >= _MIN_DISTINCT_LEVELS
        distances = np.minimum(distances, np.linalg.norm(differences, axis=1) * is_distinct)
        if not distances.any():
            break
        indices.append(int((distances * weights).argmax()))
    return sorted(indices)


def _make_thumbnail(image: Image | None) -> Array:
    if image is None:
        return np.zeros(_THUMBNAIL_SIZE, np.float32).ravel()
    thumbnail = cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    gray = np.atleast_3d(thumbnail).mean(2, dtype=np.float32).ravel()
    return gray - gray.mean()


def _compute_ranks(values: Sequence[float]) -> Array:
    """Return, for each of `values`, the fraction of them that is smaller."""
    return np.searchsorted(np.sort(values), values) / len(values)
