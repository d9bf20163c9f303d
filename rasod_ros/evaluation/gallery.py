"""Selection of example frames for the report, and their rendering as thumbnails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from rasod_ros.data.source import Source
from rasod_ros.evaluation.accumulator import FrameMeasurement
from rasod_ros.evaluation.results import ExampleFrame, GalleryCategory
from rasod_ros.evaluation.thumbnails import encode_thumbnail
from rasod_ros.offline.runner import ProcessedFrame
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.topics import IMAGE_TOPICS, OVERLAY_TOPIC
from rasod_ros.runtime.result import convert_to_uint8

_EXAMPLES_PER_CATEGORY = 4
# Minimum time between examples, as a fraction of the duration, so that they show distinct events.
_MIN_SEPARATION_FRACTION = 0.06


@dataclass(frozen=True, eq=False)
class _GalleryCandidate:
    priority: float
    """The candidates with the highest priority are retained."""
    criterion_value: float | None
    frames: list[ProcessedFrame]
    """One element per model."""


class Gallery:
    """Retains up to four frames of `source` per `GalleryCategory`.

    `parameter_sets` has one element per model.
    """

    def __init__(self, source: Source, parameter_sets: Sequence[Parameters]) -> None:
        self._is_continuous, self._parameter_sets = source.is_continuous, parameter_sets
        self._min_separation_seconds = (
            _MIN_SEPARATION_FRACTION * len(source) / source.rate_hz if source.is_continuous else 0.0
        )
        self._sample_stride = max(len(source) // _EXAMPLES_PER_CATEGORY, 1)
        self._frame_index = 0
        self._candidates: dict[GalleryCategory, list[_GalleryCandidate]] = {
            category: [] for category in GalleryCategory
        }

    def add_frame(self, measurements: Sequence[FrameMeasurement]) -> None:
        """Consider the next frame for every category. `measurements` has one element per model."""
        s_measures = [
            measurement.metric_sums.compute_means()["s_measure"]
            for measurement in measurements
            if measurement.metric_sums
        ]
        if s_measures:
            s_measure = min(s_measures)
            self._add_candidate(GalleryCategory.LOWEST_SCORE, measurements, -s_measure, s_measure)
        uncertainty = max(measurement.mean_uncertainty for measurement in measurements)
        self._add_candidate(
            GalleryCategory.HIGHEST_UNCERTAINTY, measurements, uncertainty, uncertainty
        )
        if len(measurements) > 1:
            difference = self._measure_difference(
                [measurement.frame for measurement in measurements]
            )
            self._add_candidate(
                GalleryCategory.HIGHEST_DISAGREEMENT, measurements, difference, difference
            )
        if self._frame_index % self._sample_stride == self._sample_stride // 2:
            self._add_candidate(
                GalleryCategory.UNIFORM_SAMPLE, measurements, -self._frame_index, None
            )
        self._frame_index += 1

    def render_examples(self) -> dict[GalleryCategory, list[ExampleFrame]]:
        """Return the retained frames of each non-empty category, highest priority first."""
        return {
            category: [self._render_example(candidate) for candidate in candidates]
            for category, candidates in self._candidates.items()
            if candidates
        }

    def _measure_difference(self, frames: Sequence[ProcessedFrame]) -> float:
        """Return the fraction of pixels on which the masks differ, plus 1 if the targets do."""
        masks = [
            cv2.resize(frame.preview.saliency, frames[0].preview.size) > parameters.mask_threshold
            for frame, parameters in zip(frames, self._parameter_sets, strict=True)
        ]
        targets = [frame.tracking.target for frame in frames]
        has_same_target = not any(targets) or all(
            previous_target
            and next_target
            and math.dist(previous_target.centre, next_target.centre)
            <= max(previous_target.box[2:]) / 2
            for previous_target, next_target in pairwise(targets)
        )
        return float((np.any(masks, 0) != np.all(masks, 0)).mean()) + (not has_same_target)

    def _add_candidate(
        self,
        category: GalleryCategory,
        measurements: Sequence[FrameMeasurement],
        priority: float,
        criterion_value: float | None,
    ) -> None:
        """Retain the frame if it outranks those near in time, or else the last of a full list."""
        candidates, frame = self._candidates[category], measurements[0].frame.pending_frame
        replaced_candidates = [
            candidate
            for candidate in candidates
            if abs(candidate.frames[0].pending_frame.time_seconds - frame.time_seconds)
            < self._min_separation_seconds
        ] or candidates[_EXAMPLES_PER_CATEGORY - 1 :]
        if any(candidate.priority >= priority for candidate in replaced_candidates):
            return
        for candidate in replaced_candidates:
            candidates.remove(candidate)
        frames = [measurement.frame for measurement in measurements]
        candidates.append(_GalleryCandidate(priority, criterion_value, frames))
        candidates.sort(key=lambda candidate: -candidate.priority)

    def _render_example(self, candidate: _GalleryCandidate) -> ExampleFrame:
        frame, result = candidate.frames[0].pending_frame, candidate.frames[0].output.result
        images = {}
        if frame.pair.rgb is not None:
            images["RGB"] = cv2.cvtColor(frame.pair.rgb.image, cv2.COLOR_RGB2BGR)
        if result.inputs.thermal is not None:
            images["thermal"] = cv2.resize(result.inputs.thermal, result.size)
        if frame.mask is not None:
            images["mask"] = frame.mask * np.uint8(255)
        return ExampleFrame(
            frame.stem,
            frame.time_seconds if self._is_continuous else None,
            candidate.criterion_value,
            {caption: encode_thumbnail(image) for caption, image in images.items()},
            list(map(_render_outputs, candidate.frames, self._parameter_sets)),
        )


def _render_outputs(frame: ProcessedFrame, parameters: Parameters) -> dict[str, bytes]:
    overlay = IMAGE_TOPICS[OVERLAY_TOPIC].render(frame.output, parameters)
    uncertainty = convert_to_uint8(2 * frame.output.result.uncertainty)
    heatmap = cv2.applyColorMap(uncertainty, cv2.COLORMAP_INFERNO)
    return {"saliency": encode_thumbnail(overlay), "uncertainty": encode_thumbnail(heatmap)}
