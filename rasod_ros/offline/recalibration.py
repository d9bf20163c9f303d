"""The `rasod calibrate` workflow: reliability fitted to a healthy recording, without training."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.data.source import Source
from rasod_ros.errors import SettingsError, SourceError
from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.network.metadata import GateLevels, ReliabilityCalibration
from rasod_ros.offline.batch import SourceBatch, check_source_complete
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.frame_sampling import has_live_cameras, open_subsampled_sources
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.export import export_onnx
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.utils.tables import Table, format_number

logger = logging.getLogger(__name__)

MIN_CALIBRATION_FRAME_COUNT = 20
_MAX_FRAME_COUNT = 120
# A gate that rises by less than this under degradation does not measure the camera's health.
_MIN_GATE_INCREASE = 0.1
# Training assigns this gate to a night image, so a recording above it is not a healthy one.
_MAX_HEALTHY_GATE = 0.76
# A new calibration must alarm on at most the first fraction of the recorded frames, and on at
# least the second fraction of their degraded copies.
_MAX_FALSE_ALARM_FRACTION, _MIN_DETECTED_FRACTION = 0.1, 0.7


@dataclass
class _GateSamples:
    """One camera's mean gate in each recorded frame, and in a degraded copy of it."""

    healthy: list[float] = field(default_factory=list)
    degraded: list[float] = field(default_factory=list)


def fit_gate_levels(
    healthy_gates: Sequence[float], degraded_gates: Sequence[float]
) -> GateLevels | None:
    """Return the medians of `healthy_gates` and `degraded_gates`; None if the rise is too small."""
    levels = GateLevels(float(np.median(healthy_gates)), float(np.median(degraded_gates)))
    return levels if levels.failed - levels.healthy >= _MIN_GATE_INCREASE else None


def run_recalibration(batch: SourceBatch, parameters: Parameters, output_path: Path) -> None:
    """Write the model of `parameters` to `output_path`, calibrated to the cameras in `batch`.

    A camera that is absent or cannot be calibrated keeps its calibration.

    Raises:
        SettingsError: `output_path` is not an .onnx file.
        SourceError: A source is unreadable or too short, or no camera can be calibrated.
        RasodError: The model cannot be loaded, or is a TensorRT engine.
    """
    if output_path.suffix.lower() != ".onnx":
        raise SettingsError(f"--out {output_path} must end in .onnx")
    sources = open_subsampled_sources(batch, _MAX_FRAME_COUNT)
    detector_pool = DetectorPool(parameters)
    info, model = detector_pool.detector.info, load_model(detector_pool.detector.model)
    if model.file.is_engine:
        raise SettingsError(f"{model.file.path} is an engine; set --model to its .onnx file")
    samples = _measure_gates(sources, detector_pool)
    old_levels = {camera: getattr(info.calibration, camera, None) for camera in CAMERAS}
    new_levels, failures = dict(old_levels), []
    for camera in CAMERAS:
        try:
            new_levels[camera] = _calibrate_camera(camera, samples[camera], parameters)
        except SourceError as error:
            failures.append(str(error))
    rgb_levels, thermal_levels = new_levels.values()
    if len(failures) == len(CAMERAS) or rgb_levels is None or thermal_levels is None:
        raise SourceError("; ".join(failures))
    for failure in failures:
        logger.warning("%s; its calibration is unchanged", failure)
    # The error scaling needs masks, so it is inherited.
    calibration = msgspec.structs.replace(
        info.calibration
        or model.info.calibration
        or ReliabilityCalibration(rgb_levels, thermal_levels),
        **new_levels,
    )
    model = model.with_metadata(
        preprocessing=info.preprocessing,
        calibration=calibration,
        other_calibrations=info.other_calibrations,
    )
    export_onnx(model, None, output_path, int8=parameters.precision == "int8")
    rows = [
        [camera, str(len(gates.healthy))]
        + [
            format_number(levels and _compute_alarm_fraction(levels, values, parameters), 2)
            for values in (gates.healthy, gates.degraded)
            for levels in (old_levels[camera], new_levels[camera])
        ]
        for camera, gates in samples.items()
        if gates.healthy
    ]
    header = ["Camera", "Frames", "Healthy, before", "After", "Degraded, before", "After"]
    print(Table("The fraction of frames with an alarm", header, rows, 1).format_text())
    print(f"Wrote {output_path}")
    for source in sources:
        check_source_complete(source)


def _measure_gates(
    sources: Sequence[Source], detector_pool: DetectorPool
) -> dict[Camera, _GateSamples]:
    samples = {camera: _GateSamples() for camera in CAMERAS}
    rng = np.random.default_rng(0)
    for source in sources:
        runner = OfflineRunner(source, detector_pool)
        for frame in tqdm(runner, desc=source.name, total=len(source), leave=False, disable=None):
            if not has_live_cameras(frame, source):
                continue
            result = frame.output.result
            images = {name: getattr(frame.output.pair, name).image for name in source.cameras}
            for camera, image in images.items():
                gates, camera_index = samples[camera], CAMERAS.index(camera)
                degradations = [
                    degradation
                    for degradation in DEGRADATIONS.values()
                    if degradation.camera == camera
                ]
                degradation = degradations[len(gates.healthy) % len(degradations)]
                degraded_images = images | {camera: degradation.apply(image, rng, 1.0)}
                degraded_result = detector_pool.detector(
                    degraded_images.get("rgb"),
                    degraded_images.get("thermal"),
                    lenses=frame.camera_models if detector_pool.parameters.undistort else None,
                    alignment=result.alignment,
                )
                gates.healthy.append(result.mean_gates[camera_index])
                gates.degraded.append(degraded_result.mean_gates[camera_index])
        for warning in runner.get_warnings():
            logger.warning("%s: %s", source.name, warning)
    return samples


def _calibrate_camera(camera: Camera, gates: _GateSamples, parameters: Parameters) -> GateLevels:
    if len(gates.healthy) < MIN_CALIBRATION_FRAME_COUNT:
        raise SourceError(
            f"{camera} has {len(gates.healthy)} live frames; "
            f"record at least {MIN_CALIBRATION_FRAME_COUNT}"
        )
    levels = fit_gate_levels(gates.healthy, gates.degraded)
    if (
        levels is None
        or levels.healthy > _MAX_HEALTHY_GATE
        or _compute_alarm_fraction(levels, gates.healthy, parameters) > _MAX_FALSE_ALARM_FRACTION
        or _compute_alarm_fraction(levels, gates.degraded, parameters) < _MIN_DETECTED_FRACTION
    ):
        raise SourceError(
            f"the model cannot separate the recorded {camera} frames from degraded ones (select a "
            "healthy part with --start and --end, or fine-tune the model)"
        )
    return levels


def _compute_alarm_fraction(
    levels: GateLevels, gates: Sequence[float], parameters: Parameters
) -> float:
    alarms = [levels.compute_reliability(gate) < parameters.reliability_warn for gate in gates]
    return sum(alarms) / len(alarms)
