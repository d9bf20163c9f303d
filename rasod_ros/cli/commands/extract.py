"""Write a training set from recordings: aligned RGB/ and T/, and draft masks in GT/."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, output, teacher and detector options to `parser`."""
    source_options.add_source_arguments(parser, multiple_sources=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the training set")
    parser.add_argument(
        "--count", type=int, default=200, metavar="N", help="at most N frames (default: 200)"
    )
    parser.add_argument(
        "--teacher",
        default="",
        metavar="MODEL",
        help="drafts the masks (default: the most accurate bundled model)",
    )
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Write the set to `args.out`. `--model` is the model whose weak frames are selected."""
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.offline.extraction.workflow import ExtractionConfig, run_extraction

    parameters = options.load_node_parameters(args)
    config = ExtractionConfig(
        sources=source_options.parse_source_batch(args),
        parameters=parameters,
        output_directory=args.out,
        frame_count=args.count,
        teacher=args.teacher,
        input_paths=list(iter_input_paths(args, parameters)),
        overwrite=args.overwrite,
    )
    run_extraction(config)
