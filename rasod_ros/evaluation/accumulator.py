"""Accumulation of one model's per-frame measurements into an `EvaluationResult`."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from rasod_ros.evaluation.metrics import FrameScorer, MetricSums, compute_auroc
from rasod_ros.evaluation.results import EvaluationResult
from rasod_ros.evaluation.stream_statistics import (
    DurationHistogram,
    FlickerMeter,
    Timeline,
    compute_rates_hz,
)
from rasod_ros.imaging.types import CAMERAS, Array
from rasod_ros.offline.runner import OfflineRunner, ProcessedFrame
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND

_BIN_COUNT = 4096


@dataclass(frozen=True)
class FrameMeasurement:
    """The measurements of one frame that are expensive, and independent of other frames."""

    frame: ProcessedFrame
    mean_uncertainty: float
    metric_sums: MetricSums | None = None
    """None if the frame has no mask, as is `uncertainty_histograms`."""
    uncertainty_histograms: Array | None = None
    """Row 0 counts the correctly classified pixels, and row 1 the misclassified ones."""


def measure_frame(frame: ProcessedFrame, scorer: FrameScorer) -> FrameMeasurement:
    """Measure `frame`, scoring it with `scorer` if it has a mask. It is thread-safe."""
    result, mask = frame.output.result, frame.pending_frame.mask
    mean_uncertainty = float(frame.preview.uncertainty.mean())
    if mask is None:
        return FrameMeasurement(frame, mean_uncertainty)
    ground_truth = cv2.resize(mask.view(np.uint8), result.size)[::2, ::2] > 0
    is_misclassified = (result.saliency[::2, ::2] > 0.5) != ground_truth
    # The square root increases the resolution near 0, where most pixels are.
    bin_indices = _compute_bin_indices(np.sqrt(result.uncertainty[::2, ::2]))
    bin_indices += _BIN_COUNT * is_misclassified
    histograms = np.bincount(bin_indices.ravel(), minlength=2 * _BIN_COUNT).reshape(2, -1)
    metric_sums = scorer.score_frame(result.saliency, mask)
    return FrameMeasurement(frame, mean_uncertainty, metric_sums, histograms)


class MetricsAccumulator:
    """Aggregates the measurements of the frames of `runner`, in constant memory.

    Attributes:
        timelines: Each camera's reliability and `s_measure`, for a continuous source.
    """

    def __init__(self, runner: OfflineRunner) -> None:
        self.runner = runner
        self.timelines: defaultdict[str, Timeline] = defaultdict(Timeline)
        self._is_calibrated = runner.detector_pool.detector.info.calibration is not None
        self._frame_count = self._target_count = 0
        self._metric_sums = MetricSums()
        # The first axis of these four arrays follows CAMERAS.
        self._reliability_sums = np.zeros(2)
        self._gate_sums = np.zeros(2)
        self._alarm_counts = np.zeros(2)
        self._unreliability_histograms = np.zeros((2, _BIN_COUNT))
        self._uncertainty_histograms = np.zeros((2, _BIN_COUNT))
        self._latencies, self._stamp_skews = DurationHistogram(), DurationHistogram()
        self._flicker_meter = FlickerMeter()

    def add_measurement(self, measurement: FrameMeasurement) -> None:
        """Accumulate `measurement`. Frames must be added in order."""
        frame, parameters = measurement.frame, self.runner.detector_pool.parameters
        result = frame.output.result
        reliabilities = np.array([result.reliability.rgb, result.reliability.thermal])
        self._frame_count += 1
        self._target_count += frame.tracking.target is not None
        self._reliability_sums += reliabilities
        self._gate_sums += result.mean_gates
        self._alarm_counts += reliabilities < parameters.reliability_warn
        self._unreliability_histograms[(0, 1), _compute_bin_indices(1 - reliabilities)] += 1
        self._latencies.add_duration(frame.inference_seconds)
        if measurement.metric_sums is not None and measurement.uncertainty_histograms is not None:
            self._metric_sums += measurement.metric_sums
            self._uncertainty_histograms += measurement.uncertainty_histograms
        if self.runner.source.is_continuous:
            self._update_temporal_statistics(measurement)

    def build_result(self, clean_accumulator: "MetricsAccumulator") -> EvaluationResult:
        """Return the result, after the last frame.

        `clean_accumulator` holds the same model's run without faults, for `reliability_auroc`.
        """
        runner, source = self.runner, self.runner.source
        scored_frame_count = self._metric_sums.frame_count
        result = EvaluationResult(
            source_name=source.name,
            model_name=runner.detector_pool.model_name,
            condition_name=runner.condition.name,
            frame_count=self._frame_count,
            scored_frame_count=scored_frame_count,
            metrics=self._metric_sums.compute_means(),
            reliability=self._compute_camera_means(self._reliability_sums),
            calibrated=self._is_calibrated,
            mean_gates=self._compute_camera_means(self._gate_sums),
            alarm_fractions=self._compute_camera_means(self._alarm_counts),
            reliability_auroc=self._compute_reliability_auroc(clean_accumulator),
            uncertainty_auroc=compute_auroc(*self._uncertainty_histograms),
            target_fraction=self._target_count / self._frame_count,
            latency_ms=self._latencies.compute_percentiles_ms(),
            skew_ms=self._stamp_skews.compute_percentiles_ms(),
            flicker=self._flicker_meter.compute_mean(),
            topics=dict(source.topics_by_role),
            warnings=[
                *source.read_errors,
                *runner.get_warnings(),
                *get_unscored_mask_warnings(source.mask_count, scored_frame_count),
            ],
        )
        return self._add_health_history(result) if source.is_continuous else result

    def _update_temporal_statistics(self, measurement: FrameMeasurement) -> None:
        frame, source = measurement.frame, self.runner.source
        pair, time_seconds = frame.pending_frame.pair, frame.pending_frame.time_seconds
        self._flicker_meter.add_map(frame.preview.saliency)
        if source.has_timestamps and pair.rgb and pair.thermal:
            skew_ns = pair.thermal.header.stamp_ns - pair.rgb.header.stamp_ns
            offset_seconds = self.runner.detector_pool.parameters.thermal_offset
            self._stamp_skews.add_duration(abs(skew_ns / NANOSECONDS_PER_SECOND + offset_seconds))
        for camera in source.cameras:
            reliability = getattr(frame.output.result.reliability, camera)
            self.timelines[camera].add_point(time_seconds, reliability)
        if measurement.metric_sums is not None:
            s_measure = measurement.metric_sums.compute_means()["s_measure"]
            self.timelines["s_measure"].add_point(time_seconds, s_measure)

    def _compute_camera_means(self, sums: Array) -> dict[str, float]:
        return dict(zip(CAMERAS, (sums / self._frame_count).tolist(), strict=True))

    def _compute_reliability_auroc(self, clean_accumulator: "MetricsAccumulator") -> float | None:
        faults = self.runner.condition.faults
        if len(faults) != 1 or faults[0].is_timed or not self._is_calibrated:
            return None
        camera_index = CAMERAS.index(faults[0].camera)
        return compute_auroc(
            clean_accumulator._unreliability_histograms[camera_index],
            self._unreliability_histograms[camera_index],
        )

    def _add_health_history(self, result: EvaluationResult) -> EvaluationResult:
        runner, history = self.runner, self.runner.health_history
        removed_cameras = runner.condition.removed_cameras
        duration_seconds = history.now_seconds - history.start_seconds
        frame_counts: dict[str, int] = {}
        for camera in runner.source.cameras:
            last_frame = runner.rig.monitors[camera].last_frame
            frame_counts[camera] = (
                last_frame.sequence_number if last_frame and camera not in removed_cameras else 0
            )
        frame_counts["output"] = self._frame_count
        return replace(
            result,
            duration_seconds=round(duration_seconds, 3),
            rates_hz=compute_rates_hz(frame_counts, duration_seconds),
            outages=history.get_outages(removed_cameras),
        )


def get_unscored_mask_warnings(mask_count: int, scored_frame_count: int) -> list[str]:
    """Return one warning if `mask_count` exceeds `scored_frame_count`, and otherwise none."""
    unscored_count = mask_count - scored_frame_count
    if unscored_count <= 0:
        return []
    return [
        f"{unscored_count} of the {mask_count} masks were not scored, as no output has their stamp"
    ]


def _compute_bin_indices(probabilities: Array) -> Array:
    return (probabilities * (_BIN_COUNT - 1)).astype(np.intp)
