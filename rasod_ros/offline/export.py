"""The `rasod export` workflow: optional int8 calibration on a source, then the model file."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
from tqdm import tqdm

from rasod_ros.data.source import Source, SourceSelection
from rasod_ros.errors import SettingsError
from rasod_ros.offline.batch import check_source_complete
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.export import EngineBuilder, export_checkpoint, export_engine, export_onnx
from rasod_ros.runtime.int8_calibration import calibrate_int8
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.model_file import ModelFile, get_engine_metadata_path
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.utils.output_paths import check_output_files

# The activation ranges stop growing at approximately this number of frames.
_MAX_CALIBRATION_FRAME_COUNT = 128


@dataclass(frozen=True, kw_only=True)
class ExportConfig:
    """The options of `run_export`."""

    parameters: Parameters
    """The model, precision and input size, and the preprocessing of calibration frames."""
    output_path: Path
    """Its suffix selects the format: .onnx, .safetensors or .engine."""
    builder: EngineBuilder = EngineBuilder.ONNX
    open_calibration_source: Callable[[SourceSelection], Source] | None = None
    """Opens the frames for int8 calibration. None skips calibration."""
    calibration_selection: SourceSelection = dataclasses.field(default_factory=SourceSelection)
    """Its stride is increased until at most 128 frames remain."""
    input_paths: Iterable[Path] = ()
    """The files that the output may not replace."""
    overwrite: bool = False


def run_export(config: ExportConfig) -> None:
    """Write the model to `config.output_path`, and print that path.

    Raises:
        SettingsError: The options are incompatible, or the output exists.
        SourceError: Calibration frames were unreadable. The model is still written if any remain.
        RasodError: The model cannot be loaded, converted or verified.
    """
    _validate_config(config)
    parameters, output_path = config.parameters, config.output_path
    suffix = output_path.suffix.lower()
    model_file = ModelFile(parameters.model)
    source = _open_subsampled_source(config)
    if suffix == ".safetensors":
        export_checkpoint(model_file, parameters.input_size, output_path)
    else:
        model = load_model(model_file)
        if source is not None:
            model = _calibrate_model(model, parameters, source)
        if suffix == ".onnx":
            is_int8 = source is not None or parameters.precision == "int8"
            export_onnx(model, parameters.input_size, output_path, int8=is_int8)
        else:
            export_engine(
                model,
                parameters.input_size,
                output_path,
                precision=parameters.precision,
                builder=config.builder,
            )
    print(f"Wrote {output_path}")
    if source is not None:
        check_source_complete(source)


def _validate_config(config: ExportConfig) -> None:
    output_path, precision = config.output_path, config.parameters.precision
    suffix, has_source = output_path.suffix.lower(), config.open_calibration_source is not None
    if suffix not in (".onnx", ".safetensors", ".engine"):
        raise SettingsError(f"--out {output_path} must end in .onnx, .safetensors or .engine")
    if config.builder is not EngineBuilder.ONNX and suffix != ".engine":
        raise SettingsError(
            f"--builder is for engines, but --out is {output_path}; end --out in .engine"
        )
    metadata_path = get_engine_metadata_path(output_path) if suffix == ".engine" else None
    check_output_files([output_path, metadata_path], config.input_paths, overwrite=config.overwrite)
    if suffix == ".safetensors" and (has_source or precision == "int8"):
        raise SettingsError(
            f"--out {output_path}: a checkpoint holds no int8 calibration; end --out in .onnx"
        )
    if suffix == ".engine" and has_source and precision != "int8":
        raise SettingsError(
            f"a SOURCE is only for calibrating an engine, but --precision is {precision}; "
            "add --precision int8"
        )


def _open_subsampled_source(config: ExportConfig) -> Source | None:
    """Open the calibration source with a stride that distributes the frames over its length."""
    if config.open_calibration_source is None:
        return None
    selection = config.calibration_selection
    frame_count = len(config.open_calibration_source(selection))
    stride = selection.stride * max(math.ceil(frame_count / _MAX_CALIBRATION_FRAME_COUNT), 1)
    return config.open_calibration_source(dataclasses.replace(selection, stride=stride))


def _calibrate_model(model: Model, parameters: Parameters, source: Source) -> Model:
    """Return `model` with int8 ranges from `source`, preprocessed as the node does it."""
    cpu_parameters = msgspec.structs.replace(parameters, backend="openvino", precision="auto")
    detector_pool = DetectorPool(cpu_parameters)
    runner = OfflineRunner(source, detector_pool)
    frames = tqdm(runner, desc="calibrating", total=len(source), leave=False, disable=None)
    inputs = (frame.output.result.inputs for frame in frames)
    return calibrate_int8(model, detector_pool.detector.preprocessing.size, inputs)
