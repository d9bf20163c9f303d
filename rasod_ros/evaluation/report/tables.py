"""The tables of an evaluation, shared by the text, Markdown and HTML reports."""

from collections.abc import Mapping, Sequence

from rasod_ros.evaluation.metrics import METRIC_LABELS
from rasod_ros.evaluation.results import EvaluationResult
from rasod_ros.imaging.types import CAMERAS
from rasod_ros.utils.tables import Table, format_number

_KEY_COLUMNS = ("Set", "Model", "Condition")
_UNCALIBRATED_WARNING = (
    "{model_name} is not calibrated at this input size, "
    "so its reliability shows only whether a camera delivered frames"
)


def build_tables(
    results: Sequence[EvaluationResult], protocol: str, failures: Mapping[str, str]
) -> list[Table]:
    """Return the non-empty tables of scores, reliability, timing, outages and warnings.

    Args:
        results: One table row each, in the tables that apply to it.
        protocol: The description of the scoring protocol, for the title of the scores.
        failures: The error message of each failed source, by name.
    """
    tables = (
        _build_score_table(results, protocol),
        _build_reliability_table(results),
        _build_timing_table(results),
        _build_outage_table(results),
        _build_warning_table(results, failures),
    )
    return [table for table in tables if table.rows]


def _build_score_table(results: Sequence[EvaluationResult], protocol: str) -> Table:
    rows = [
        [
            *_get_key_cells(result),
            str(result.scored_frame_count),
            *(format_number(result.metrics[name]) for name in METRIC_LABELS),
        ]
        for result in results
        if result.metrics
    ]
    header = [*_KEY_COLUMNS, "Frames", *METRIC_LABELS.values()]
    return Table(f"Scores, by {protocol}", header, rows, len(_KEY_COLUMNS))


def _build_reliability_table(results: Sequence[EvaluationResult]) -> Table:
    rows = [
        [
            *_get_key_cells(result),
            str(result.frame_count),
            *(
                format_number(values.get(camera))
                for values in (result.mean_gates, result.reliability, result.alarm_fractions)
                for camera in CAMERAS
            ),
            format_number(result.reliability_auroc),
            format_number(result.uncertainty_auroc),
        ]
        for result in results
        if result.reliability
    ]
    camera_columns = [
        f"{quantity} {camera}" for quantity in ("U", "Rel.", "Alarms") for camera in ("RGB", "T")
    ]
    header = [*_KEY_COLUMNS, "Frames", *camera_columns, "Rel. AUROC", "Unc. AUROC"]
    title = "Mean camera uncertainty (U), reliability, and the fraction of frames with an alarm"
    return Table(title, header, rows, len(_KEY_COLUMNS))


def _build_timing_table(results: Sequence[EvaluationResult]) -> Table:
    rows = [
        [
            *_get_key_cells(result),
            format_number(result.duration_seconds, 1),
            *(format_number(result.rates_hz.get(stream), 1) for stream in (*CAMERAS, "output")),
            format_number(result.skew_ms.get("p95"), 1),
            format_number(result.latency_ms.get("p50"), 1),
            format_number(result.latency_ms.get("p95"), 1),
            format_number(result.flicker, 4),
            format_number(result.target_fraction),
        ]
        for result in results
        if result.duration_seconds is not None
    ]
    timing_columns = ("Seconds", "RGB Hz", "T Hz", "Out Hz", "Skew p95", "Lat. p50", "Lat. p95")
    header = [*_KEY_COLUMNS, *timing_columns, "Flicker", "Target"]
    title = "Rates, skew and latency in ms, flicker, and the fraction of frames with a target"
    return Table(title, header, rows, len(_KEY_COLUMNS))


def _build_outage_table(results: Sequence[EvaluationResult]) -> Table:
    rows = [
        [
            *_get_key_cells(result),
            outage.camera,
            outage.outage_type.value,
            outage.cause,
            format_number(outage.start_seconds, 2),
            format_number(outage.end_seconds, 2),
        ]
        for result in results
        for outage in result.outages or ()
    ]
    text_columns = [*_KEY_COLUMNS, "Camera", "State", "Cause"]
    title = "Outages, in seconds from the start"
    return Table(title, [*text_columns, "From", "To"], rows, len(text_columns))


def _build_warning_table(results: Sequence[EvaluationResult], failures: Mapping[str, str]) -> Table:
    rows = list(failures.items())
    rows += [(result.source_name, warning) for result in results for warning in result.warnings]
    rows += [
        (result.source_name, _UNCALIBRATED_WARNING.format(model_name=result.model_name))
        for result in results
        if result.calibrated is False
    ]
    return Table("Notes", ("Set", "Note"), list(dict.fromkeys(rows)), text_column_count=2)


def _get_key_cells(result: EvaluationResult) -> tuple[str, str, str]:
    return result.source_name, result.model_name, result.condition_name
