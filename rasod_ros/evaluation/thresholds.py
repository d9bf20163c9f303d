"""The thresholds of `--fail-under`, which turn an evaluation into a regression test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from rasod_ros.errors import SettingsError
from rasod_ros.evaluation.metrics import METRIC_LABELS
from rasod_ros.evaluation.results import EvaluationResult
from rasod_ros.imaging.types import CAMERAS
from rasod_ros.utils.schema import make_unknown_name_error

_METRIC_NAMES = (
    *METRIC_LABELS,
    *(f"reliability.{camera}" for camera in CAMERAS),
    *(f"rates.{stream}" for stream in (*CAMERAS, "output")),
    "target_share",
    "flicker",
)
_LOWER_IS_BETTER = ("mae", "flicker")


@dataclass(frozen=True)
class MetricThreshold:
    """A bound on one value of every result: a maximum for `mae` and `flicker`, else a minimum."""

    metric_name: str
    """A key of `METRIC_LABELS`, or a dotted path of JSON keys, such as `rates.rgb`."""
    limit: float

    @classmethod
    def parse(cls, text: str) -> "MetricThreshold":
        """Parse `text` of the form `NAME=LIMIT`, or `LIMIT` for the S-measure.

        Raise `SettingsError` if the name is unknown or the limit is not a finite number.
        """
        metric_name, _, limit_text = (part.strip() for part in text.rpartition("="))
        if metric_name and metric_name not in _METRIC_NAMES:
            raise make_unknown_name_error("metric", metric_name, _METRIC_NAMES)
        try:
            limit = float(limit_text)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise SettingsError(f"--fail-under {text} has no limit; write it as s_measure=0.8")
        return cls(metric_name or "s_measure", limit)

    def find_violations(self, results: Sequence[EvaluationResult]) -> list[str]:
        """Return a message for each of `results` whose value is out of bounds or missing."""
        violations = []
        for result in results:
            value = self._get_value(result)
            subject = (
                f"{self.metric_name} of {result.model_name} on {result.source_name} "
                f"({result.condition_name})"
            )
            if value is None:
                reason = " (no masks)" if self.metric_name in METRIC_LABELS else ""
                violations.append(f"{subject} was not measured{reason}")
            elif self.metric_name.startswith("reliability.") and not result.calibrated:
                violations.append(
                    f"{subject} was not measured (the model is not calibrated at this input size)"
                )
            elif self.metric_name in _LOWER_IS_BETTER and value > self.limit:
                violations.append(f"{subject} is {value:.4f}, over {self.limit:g}")
            elif self.metric_name not in _LOWER_IS_BETTER and value < self.limit:
                violations.append(f"{subject} is {value:.4f}, under {self.limit:g}")
        return violations

    def _get_value(self, result: EvaluationResult) -> float | None:
        if self.metric_name in METRIC_LABELS:
            return result.metrics.get(self.metric_name)
        key, _, nested_key = self.metric_name.partition(".")
        value = msgspec.to_builtins(result)[key]
        return value.get(nested_key) if nested_key else value
