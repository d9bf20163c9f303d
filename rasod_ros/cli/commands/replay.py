"""Play a bag's cameras to the node's topics, with /clock; replay.launch.py runs this."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the bag, playback and selection options to `parser`."""
    parser.add_argument("source", type=Path, metavar="BAG")
    parser.add_argument(
        "--speed",
        type=options.parse_positive_float,
        default=1.0,
        help="a multiple of real time (default: %(default)g)",
    )
    parser.add_argument(
        "--wait",
        type=options.parse_positive_float,
        default=900,
        metavar="SECONDS",
        help="the timeout for the node, which may first build an engine (default: %(default)s)",
    )
    source_options.add_selection_arguments(parser, include_mask_topic=True, include_stride=False)
    parser.add_argument(
        "--force", action="store_true", help="publish even if the topics already have a publisher"
    )
    options.accept_ros_arguments(parser)


def run_command(args: Namespace) -> None:
    """Publish the bag at `args.source`, and print a message unless playback was interrupted."""
    from rasod_ros.data.factory import open_bag
    from rasod_ros.ros.tools.workflows import ReplayConfig, replay_bag

    config = ReplayConfig(
        speed=args.speed,
        subscriber_timeout_seconds=args.wait,
        force=args.force,
        ros_arguments=args.ros_arguments,
    )
    bag = open_bag(args.source, selection=source_options.parse_selection(args))
    if replay_bag(bag, config):
        print(f"Played {bag.name} to its end")
