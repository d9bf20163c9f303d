"""Reliability-aware RGB-thermal salient object detection, in Python and as a ROS 2 node."""

import importlib
from typing import TYPE_CHECKING, Any

from rasod_ros.errors import RasodError

if TYPE_CHECKING:
    from rasod_ros.pipeline.aligning_detector import AligningDetector
    from rasod_ros.runtime.detector import Detector
    from rasod_ros.runtime.result import Result
    from rasod_ros.tracking.tracker import Tracker

__all__ = ["AligningDetector", "Detector", "RasodError", "Result", "Tracker"]

# Imported lazily, so that `rasod --help` and the launch files need neither OpenCV nor NumPy.
_LAZY_EXPORT_MODULES = {
    "AligningDetector": "rasod_ros.pipeline.aligning_detector",
    "Detector": "rasod_ros.runtime.detector",
    "Result": "rasod_ros.runtime.result",
    "Tracker": "rasod_ros.tracking.tracker",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_EXPORT_MODULES[name]), name)
