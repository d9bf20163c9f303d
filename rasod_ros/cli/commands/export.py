"""Write a model as ONNX, calibrated for int8 on a SOURCE if one is given, or build its engine."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the calibration source, output and detector options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help=".onnx; .engine, for TensorRT; or .safetensors, with fp16 weights",
    )
    parser.add_argument(
        "--builder",
        choices=("onnx", "torch-tensorrt"),
        default="onnx",
        help="the engine builder: TensorRT's ONNX parser (default), or Torch-TensorRT",
    )
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser, include_backend=False)


def run_command(args: Namespace) -> None:
    """Write the model to `args.out`, in the format that its suffix selects."""
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.offline.export import ExportConfig, run_export
    from rasod_ros.runtime.export import EngineBuilder

    open_source = partial(source_options.open_selected_source, args)
    parameters = options.load_node_parameters(args)
    config = ExportConfig(
        parameters=parameters,
        output_path=args.out,
        builder=EngineBuilder(args.builder),
        open_calibration_source=open_source if source_options.has_source(args) else None,
        calibration_selection=source_options.parse_selection(args),
        input_paths=iter_input_paths(args, parameters),
        overwrite=args.overwrite,
    )
    run_export(config)
