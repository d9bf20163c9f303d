"""Salient object detection metrics, computed per frame and then averaged."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from rasod_ros.imaging.types import Array, Image, get_image_size
from rasod_ros.utils.concurrency import get_cpu_count

METRIC_LABELS = {
    "s_measure": "S",
    "f_mean": "F mean",
    "f_adaptive": "F adp",
    "f_max": "F max",
    "f_weighted": "F wgt",
    "e_mean": "E mean",
    "e_adaptive": "E adp",
    "mae": "MAE",
}
"""The column label of each metric, by JSON key."""
_STRETCHED_PROTOCOL = "the published protocol: each mask's own size, and each map min-max stretched"
_UNSTRETCHED_PROTOCOL = "each mask's own size, and maps as they are, not stretched"
# The frame count from which worker processes save more time than their startup costs.
_MIN_FRAMES_FOR_PROCESSES = 50


@dataclass(frozen=True)
class MetricSums:
    """Sums of per-frame metrics over `frame_count` frames. `+` merges two instances."""

    frame_count: int = 0
    sums: dict[str, Any] = field(default_factory=dict)
    """Scalars, and the F- and E-measure curves over 256 thresholds."""

    def __add__(self, other: "MetricSums") -> "MetricSums":
        sums = {name: self.sums.get(name, 0) + value for name, value in other.sums.items()}
        return MetricSums(self.frame_count + other.frame_count, self.sums | sums)

    def compute_means(self) -> dict[str, float]:
        """Return the metrics by the keys of `METRIC_LABELS`; empty if `frame_count` is 0."""
        if not self.frame_count:
            return {}
        means = {name: value / self.frame_count for name, value in self.sums.items()}
        return {
            "s_measure": float(means["s_measure"]),
            "f_mean": float(means["f_curve"].mean()),
            "f_adaptive": float(means["f_adaptive"]),
            "f_max": float(means["f_curve"].max()),
            "f_weighted": float(means["f_weighted"]),
            "e_mean": float(means["e_curve"].mean()),
            "e_adaptive": float(means["e_adaptive"]),
            "mae": float(means["mae"]),
        }


def compute_metrics(saliency: Image, mask: Image, *, stretch: bool) -> MetricSums:
    """Return the metrics of one frame.

    Args:
        saliency: A uint8 map, or a float map in [0, 1]. It is resized to `mask`.
        mask: The boolean ground truth.
        stretch: Whether to min-max normalize `saliency`, as published results do.
    """
    # SciPy is slow to import, and only a source with masks needs it.
    from rasod_ros.evaluation.measures import compute_measures

    if saliency.shape != mask.shape:
        saliency = cv2.resize(saliency, get_image_size(mask))
    if saliency.dtype != np.uint8:
        # Published maps are normalized before they are quantized to 8 bits.
        if stretch:
            saliency = _stretch_range(saliency)
        saliency = cv2.convertScaleAbs(saliency, alpha=255)
    saliency = saliency / 255
    if stretch:
        saliency = _stretch_range(saliency)
    return MetricSums(1, compute_measures(saliency, mask))


def _stretch_range(saliency: Image) -> Image:
    """Min-max normalize `saliency` to [0, 1], unless it is constant."""
    value_range = np.ptp(saliency)
    return (saliency - saliency.min()) / value_range if value_range > 0 else saliency


class FrameScorer:
    """A thread-safe `compute_metrics` with a fixed `stretch`.

    The metrics hold the GIL, so large jobs use worker processes. Use it as a context manager to
    shut them down.
    """

    def __init__(self, *, stretch: bool = True) -> None:
        self.stretch = stretch
        self.protocol_description = _STRETCHED_PROTOCOL if stretch else _UNSTRETCHED_PROTOCOL
        self._executor: ProcessPoolExecutor | None = None

    def __enter__(self) -> "FrameScorer":
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    def score_frame(self, saliency: Image, mask: Image) -> MetricSums:
        """Return `compute_metrics` of `saliency` and `mask`, blocking until it is available."""
        if self._executor is None:
            return compute_metrics(saliency, mask, stretch=self.stretch)
        return self._executor.submit(compute_metrics, saliency, mask, stretch=self.stretch).result()

    def reserve_workers(self, frame_count: int) -> None:
        """Switch to one process per core, started on demand, if `frame_count` justifies it."""
        if frame_count >= _MIN_FRAMES_FOR_PROCESSES and self._executor is None:
            self._executor = ProcessPoolExecutor(
                get_cpu_count(),
                # Forking while a backend's threads run can deadlock.
                mp_context=multiprocessing.get_context("spawn"),
                # Only the parent process handles SIGINT.
                initializer=signal.signal,
                initargs=(signal.SIGINT, signal.SIG_IGN),
            )


def compute_auroc(negative_counts: Array, positive_counts: Array) -> float | None:
    """Return the area under the ROC curve from two histograms of a score, with equal bins.

    Return None if `negative_counts` or `positive_counts` is all zero.
    """
    if not negative_counts.sum() or not positive_counts.sum():
        return None
    lower_negative_counts = np.cumsum(negative_counts) - negative_counts / 2
    pair_count = float(negative_counts.sum()) * float(positive_counts.sum())
    return float((positive_counts * lower_negative_counts).sum() / pair_count)
