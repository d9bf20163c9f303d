"""Diagnostic statuses and the rate at which they are published."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum

_PUBLISH_PERIOD_SECONDS = 1.0


class DiagnosticLevel(IntEnum):
    """The severity levels of REP 107."""

    OK = 0
    WARN = 1
    ERROR = 2
    STALE = 3


@dataclass(frozen=True)
class Status:
    """The fields of a `diagnostic_msgs/DiagnosticStatus`, without a dependency on ROS."""

    level: DiagnosticLevel
    message: str
    values: Mapping[str, object] = field(default_factory=dict)
    hardware_id: str = ""
    state: Enum | None = None
    """The condition that `message` describes, for code to branch on. It is not serialized."""

    def add_warning(self, message: str) -> "Status":
        """Return a copy that reports `message` at level WARN or ERROR; `self` if it is empty."""
        if not message:
            return self
        if self.level in (DiagnosticLevel.OK, DiagnosticLevel.STALE):
            return replace(self, level=DiagnosticLevel.WARN, message=message)
        return replace(self, message=f"{self.message}; {message}")

    def format_values(self) -> dict[str, str]:
        """Return `values` as the strings of `KeyValue` messages, with lowercase booleans."""
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in self.values.items()
        }


class DiagnosticsRateLimiter:
    """Limits `/diagnostics` to 1 Hz, plus one message at each change of level."""

    def __init__(self) -> None:
        self._published_levels: list[DiagnosticLevel] = []
        self._deadline_seconds = -math.inf

    def should_publish(self, statuses: Mapping[str, Status], now_seconds: float) -> bool:
        """Return whether to publish `statuses` at the monotonic time `now_seconds`.

        If the result is True, they are recorded as published.
        """
        levels = [status.level for status in statuses.values()]
        overdue_seconds = now_seconds - self._deadline_seconds
        if overdue_seconds < 0 and levels == self._published_levels:
            return False
        if overdue_seconds >= _PUBLISH_PERIOD_SECONDS:
            self._deadline_seconds = now_seconds + _PUBLISH_PERIOD_SECONDS
        elif overdue_seconds >= 0:
            # Advancing from the deadline keeps the polling delay from lowering the mean rate.
            self._deadline_seconds += _PUBLISH_PERIOD_SECONDS
        self._published_levels = levels
        return True
