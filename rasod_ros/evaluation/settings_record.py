"""The settings of a run, as the report records them."""

import msgspec

from rasod_ros.data.source import SourceSelection
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters


def describe_settings(runner: OfflineRunner) -> dict[str, str]:
    """Return the model and backend of `runner`, and each setting that is not the default."""
    detector, selection = runner.detector_pool.detector, runner.source.selection
    backend = detector.selection.backend
    settings = {
        "model file": f"{detector.model.path.name} (SHA-256 {detector.model.digest[:12]})",
        "inference": f"{backend.name} {backend.precision} at {detector.preprocessing.size} px",
    }
    default_values = msgspec.structs.asdict(Parameters()) | vars(SourceSelection())
    values = msgspec.structs.asdict(runner.detector_pool.parameters) | vars(selection)
    if runner.condition.faults:
        settings["seed"] = str(runner.condition.seed)
    return settings | {
        key: str(value) for key, value in values.items() if value != default_values[key]
    }
