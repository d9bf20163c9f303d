"""The flat list of results that every report format shows, and its JSON form."""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from rasod_ros.data.conditions import CLEAN
from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.evaluation.metrics import METRIC_LABELS
from rasod_ros.evaluation.results import Evaluation, EvaluationResult

_DEGRADATION_MEAN_NAME = "mean of the five"


def collect_results(evaluations: Iterable[Evaluation]) -> list[EvaluationResult]:
    """Return the results of `evaluations`, grouped by source and model.

    A group in which all five degradations were scored ends with their mean.
    """
    groups: dict[tuple[str, str], list[EvaluationResult]] = {}
    for evaluation in evaluations:
        for result in evaluation.results:
            groups.setdefault((result.source_name, result.model_name), []).append(result)
    for group in groups.values():
        degraded_results = [
            result for result in group if result.condition_name in DEGRADATIONS and result.metrics
        ]
        if len(degraded_results) == len(DEGRADATIONS):
            group.append(_average_results(degraded_results))
    return [result for group in groups.values() for result in group]


def format_json(
    results: Sequence[EvaluationResult], protocol: str, failures: Mapping[str, str]
) -> str:
    """Return a JSON object with the keys `protocol`, `results` and `failures`.

    Inapplicable keys of a result are omitted. If exactly one result is for the clean condition,
    its keys are repeated at the top level.
    """
    records = [
        {key: value for key, value in record.items() if value not in (None, {})}
        for record in map(msgspec.to_builtins, results)
    ]
    clean_records = [record for record in records if record["condition"] == CLEAN]
    top_level = clean_records[0] if len(clean_records) == 1 else {}
    document = top_level | {"protocol": protocol, "results": records, "failures": failures}
    return json.dumps(document, indent=2) + "\n"


def _average_results(results: Sequence[EvaluationResult]) -> EvaluationResult:
    return EvaluationResult(
        source_name=results[0].source_name,
        model_name=results[0].model_name,
        condition_name=_DEGRADATION_MEAN_NAME,
        frame_count=results[0].frame_count,
        scored_frame_count=results[0].scored_frame_count,
        metrics={
            name: statistics.fmean(result.metrics[name] for result in results)
            for name in METRIC_LABELS
        },
    )
