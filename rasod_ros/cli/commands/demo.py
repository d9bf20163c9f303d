"""Play a source through the node over DDS, save a video, print rate, latency and reliability."""

import itertools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, output and detector options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: demo.mp4, or demo-N.mp4 if that exists"
    )
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Record the video, and print a summary of the node's performance."""
    from msgspec.structs import replace

    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.data.synthetic import DemoScene
    from rasod_ros.offline.batch import check_source_complete
    from rasod_ros.ros.tools.workflows import run_demo
    from rasod_ros.utils.output_paths import check_output_files

    output_path = args.out or _find_default_output_path(overwrite=args.overwrite)
    parameters = options.load_node_parameters(args)
    check_output_files([output_path], iter_input_paths(args, parameters), overwrite=args.overwrite)
    if source_options.has_source(args):
        source = source_options.open_selected_source(args)
    else:
        source = DemoScene()
        parameters = replace(
            parameters,
            thermal_kelvin_per_count=DemoScene.KELVIN_PER_COUNT,
            thermal_kelvin_offset=0.0,
        )
    print(run_demo(source, parameters, output_path))
    check_source_complete(source)


def _find_default_output_path(*, overwrite: bool) -> Path:
    paths = (
        Path("demo.mp4" if number == 1 else f"demo-{number}.mp4") for number in itertools.count(1)
    )
    return next(path for path in paths if overwrite or not path.exists())
