"""Benchmark every backend and precision on this machine against the paper's network in PyTorch."""

import contextlib
import logging
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rasod_ros.cli import options, source_options
from rasod_ros.errors import MissingExtraError

if TYPE_CHECKING:
    from rasod_ros.benchmark.runner import NodeMeasurement

logger = logging.getLogger(__name__)

_MAX_FRAME_DIMENSION = 4096


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, measurement, output and detector options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--frames",
        type=_parse_frame_sizes,
        default="320x240,640x480,1920x1080",
        metavar="WxH,...",
        help="the RGB resolutions (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds",
        type=options.parse_positive_float,
        default=3.0,
        help="the duration of each measurement (default: %(default)g)",
    )
    parser.add_argument(
        "--rate",
        type=options.parse_positive_float,
        default=30.0,
        help="the camera rate for the node, in Hz (default: %(default)g)",
    )
    parser.add_argument(
        "--fast-size",
        type=int,
        default=128,
        help="the input size of an additional int8 case; 0 skips it (default: %(default)s)",
    )
    parser.add_argument(
        "--released", type=Path, metavar="FILE", help="the authors' weights, instead of random ones"
    )
    parser.add_argument(
        "--no-baseline", action="store_true", help="skip the released network, which is slow"
    )
    parser.add_argument("--no-node", action="store_true", help="skip the measurements through ROS")
    options.add_report_arguments(parser)
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Run the benchmark, including the node unless `args.no_node` is set or ROS is absent."""
    from rasod_ros.benchmark.config import BenchmarkConfig
    from rasod_ros.benchmark.runner import run_benchmark
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.utils.output_paths import check_output_files

    config = BenchmarkConfig(
        parameters=options.load_node_parameters(args),
        frame_sizes=args.frames,
        duration_seconds=args.seconds,
        camera_rate_hz=args.rate,
        fast_input_size=args.fast_size,
        include_baseline=not args.no_baseline,
        released_weights_path=args.released,
        json_path=args.json,
        markdown_path=args.markdown,
    )
    input_paths = iter_input_paths(args, config.parameters)
    check_output_files([args.json, args.markdown], input_paths, overwrite=args.overwrite)
    with contextlib.ExitStack() as exit_stack:
        measure_node = None if args.no_node else _load_node_measurement(exit_stack)
        source = source_options.open_source_or_synthetic_scene(args, inject_failures=False)
        run_benchmark(config, source, measure_node)


def _load_node_measurement(exit_stack: contextlib.ExitStack) -> "NodeMeasurement | None":
    """Enter a ROS context on `exit_stack` and return `measure_node`, or None without ROS."""
    from rasod_ros.ros.tools.workflows import open_isolated_ros_context

    try:
        exit_stack.enter_context(open_isolated_ros_context())
    except MissingExtraError as error:
        logger.warning("skipping the node measurements: %s", error)
        return None
    from rasod_ros.ros.tools.node_benchmark import measure_node

    return measure_node


def _parse_frame_sizes(text: str) -> list[tuple[int, int]]:
    frame_sizes = []
    for size_text in text.split(","):
        match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", size_text)
        if not match or max(map(int, match.groups())) > _MAX_FRAME_DIMENSION:
            raise ArgumentTypeError(
                f"'{size_text}' is not a size such as 640x480, up to {_MAX_FRAME_DIMENSION}"
            )
        frame_sizes.append((int(match[1]), int(match[2])))
    return frame_sizes
