"""Fit a model's reliability to your cameras, from a recording in which both are healthy."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, output and detector options to `parser`."""
    source_options.add_source_arguments(parser, multiple_sources=True)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the new model, an .onnx file"
    )
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Write the recalibrated model to `args.out`, and print its alarm rates."""
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.offline.recalibration import run_recalibration
    from rasod_ros.utils.output_paths import check_output_files

    parameters = options.load_node_parameters(args)
    check_output_files([args.out], iter_input_paths(args, parameters), overwrite=args.overwrite)
    run_recalibration(source_options.parse_source_batch(args), parameters, args.out)
