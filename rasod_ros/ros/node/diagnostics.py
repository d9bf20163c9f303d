"""Publication of the node's statuses on `/diagnostics` and in the log."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from rasod_ros.ros.messages import MESSAGE_BUILDER
from rasod_ros.sensors.frames import Header
from rasod_ros.sensors.status import DiagnosticLevel, DiagnosticsRateLimiter, Status

logger = logging.getLogger(__name__)

# Minimum interval between two log lines about the same status.
_LOG_INTERVAL_SECONDS = 5.0
_LOG_LEVELS = {DiagnosticLevel.WARN: logging.WARNING, DiagnosticLevel.ERROR: logging.ERROR}


class DiagnosticsPublisher:
    """Publish statuses under the fully qualified name of `node`, as in "front/rasod: rgb"."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._prefix = node.get_fully_qualified_name().lstrip("/")
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._rate_limiter = DiagnosticsRateLimiter()
        self._last_logged: dict[str, tuple[float, Status]] = {}

    def publish_statuses(self, statuses: Mapping[str, Status]) -> None:
        """Publish and log `statuses`, limited to 1 Hz unless a level has changed."""
        now_seconds = time.monotonic()
        if not self._rate_limiter.should_publish(statuses, now_seconds):
            return
        prefixed_statuses = {
            f"{self._prefix}: {name}": replace(
                status, hardware_id=status.hardware_id or self._prefix
            )
            for name, status in statuses.items()
        }
        header = Header(self._node.get_clock().now().nanoseconds, "")
        self._publisher.publish(MESSAGE_BUILDER.build_diagnostics(prefixed_statuses, header))
        for name, status in statuses.items():
            self._log_status(name, status, now_seconds)

    def _log_status(self, name: str, status: Status, now_seconds: float) -> None:
        logged_seconds, previous = self._last_logged.get(
            name, (-_LOG_INTERVAL_SECONDS, Status(DiagnosticLevel.OK, ""))
        )
        # OK and STALE are logged only after a warning or an error, or while the model loads.
        is_loading = name == "inference" and status.level == DiagnosticLevel.STALE
        is_relevant = is_loading or status.level in _LOG_LEVELS or previous.level in _LOG_LEVELS
        is_throttled = (
            now_seconds - logged_seconds < _LOG_INTERVAL_SECONDS
            and not previous.level == DiagnosticLevel.STALE != status.level
        )
        if is_relevant and not is_throttled and status.message != previous.message:
            logger.log(_LOG_LEVELS.get(status.level, logging.INFO), "%s: %s", name, status.message)
            self._last_logged[name] = (now_seconds, status)
