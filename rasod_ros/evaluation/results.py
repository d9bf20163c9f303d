"""The result types of an evaluation. Renamed fields keep their documented JSON keys."""

from enum import Enum

import msgspec

from rasod_ros.offline.health_history import Outage


class EvaluationResult(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    rename={
        "source_name": "set",
        "model_name": "model",
        "condition_name": "condition",
        "frame_count": "frames",
        "scored_frame_count": "scored_frames",
        "mean_gates": "mean_u",
        "alarm_fractions": "alarms",
        "target_fraction": "target_share",
        "duration_seconds": "seconds",
        "rates_hz": "rates",
        "warnings": "notes",
    },
):
    """One model on one source under one condition. Inapplicable fields are empty or None."""

    source_name: str
    model_name: str
    condition_name: str
    frame_count: int
    scored_frame_count: int
    """The number of frames with a mask."""
    metrics: dict[str, float]
    reliability: dict[str, float] = msgspec.field(default_factory=dict)
    """Mean reliability, by camera."""
    calibrated: bool | None = None
    """If false, `reliability` and `alarm_fractions` show only whether a camera delivered frames."""
    mean_gates: dict[str, float] = msgspec.field(default_factory=dict)
    """Mean of the network's uncertainty gate (U in the paper's Table 8), by camera."""
    alarm_fractions: dict[str, float] = msgspec.field(default_factory=dict)
    """Fraction of frames with a reliability below `reliability_warn`, by camera."""
    reliability_auroc: float | None = None
    """AUROC of the degraded camera's reliability for separating degraded from clean frames."""
    uncertainty_auroc: float | None = None
    """AUROC of `uncertainty` for separating misclassified from correct pixels."""
    target_fraction: float | None = None
    """Fraction of frames with a target."""
    latency_ms: dict[str, float] = msgspec.field(default_factory=dict)
    """Percentiles of the inference time; for a recorded topic, of log time minus stamp."""
    duration_seconds: float | None = None
    """This and the next four fields apply only to bags and videos."""
    rates_hz: dict[str, float] = msgspec.field(default_factory=dict)
    """Frame rate of each camera and of `output`."""
    skew_ms: dict[str, float] = msgspec.field(default_factory=dict)
    """Percentiles of the absolute difference between the stamps of a pair."""
    flicker: float | None = None
    """Mean absolute difference between consecutive saliency maps."""
    outages: list[Outage] | None = None
    topics: dict[str, str] = msgspec.field(default_factory=dict)
    """The bag topics that were read, by role."""
    warnings: list[str] = msgspec.field(default_factory=list)
    """Read errors of the source, and the warnings that the node would report."""


class GalleryCategory(Enum):
    """The criterion by which example frames are selected. The values are CSS class names."""

    LOWEST_SCORE = "lowest-score"
    HIGHEST_UNCERTAINTY = "highest-uncertainty"
    HIGHEST_DISAGREEMENT = "highest-disagreement"
    UNIFORM_SAMPLE = "uniform-sample"


class ExampleFrame(msgspec.Struct, frozen=True):
    """One frame of a gallery, as JPEG thumbnails by caption."""

    stem: str
    time_seconds: float | None
    """None unless the source is continuous."""
    criterion_value: float | None
    """The value for which the frame was selected; None for a uniform sample."""
    input_images: dict[str, bytes]
    output_images: list[dict[str, bytes]]
    """One element per model."""


class TrackSummary(msgspec.Struct, frozen=True):
    """One track, from its first to its last detection. An unknown temperature is None."""

    track_id: int
    start_seconds: float
    end_seconds: float
    median_temperature_c: float | None
    max_temperature_c: float | None
    thumbnails: dict[str, bytes]
    """JPEG images by caption."""


class TargetInterval(msgspec.Struct):
    """An uninterrupted interval in which one track is the target."""

    track_id: int
    start_seconds: float
    end_seconds: float


class TrackHistory(msgspec.Struct, frozen=True):
    """The tracks of one run on a continuous source."""

    tracks: list[TrackSummary]
    """The longest of the `track_count` tracks, in order of appearance."""
    track_count: int
    max_object_count: int
    """The most objects in one frame."""
    target_intervals: list[TargetInterval]


class Evaluation(msgspec.Struct, frozen=True):
    """The results of all models on one source under one condition."""

    results: list[EvaluationResult]
    timelines: list[dict[str, list[tuple[float, float]]]] = msgspec.field(default_factory=list)
    """For each result, the (seconds, value) points of `rgb`, `thermal` and `s_measure`."""
    examples: dict[GalleryCategory, list[ExampleFrame]] = msgspec.field(default_factory=dict)
    time_range_seconds: tuple[float, float] = (0.0, 0.0)
    """The start and end of the timelines."""
    track_histories: list[TrackHistory] = msgspec.field(default_factory=list)
    """One per result, or none unless a report is written for a continuous source."""
    settings: list[dict[str, str]] = msgspec.field(default_factory=list)
    """For each result of a model, the values from `describe_settings`."""
