"""Publish a source on rgb/image_raw and thermal/image_raw."""

from argparse import ArgumentParser, Namespace

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source and playback options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--rate",
        type=options.parse_positive_float,
        metavar="HZ",
        help="default: a video's frame rate, or 10",
    )
    parser.add_argument("--loop", action="store_true", help="repeat until Ctrl-C")
    parser.add_argument(
        "--best-effort", action="store_true", help="use best-effort QoS, as many drivers do"
    )
    parser.add_argument(
        "--wait",
        type=float,
        default=10,
        metavar="SECONDS",
        help="the timeout for a subscriber to connect (default: %(default)s)",
    )
    parser.add_argument(
        "--force", action="store_true", help="publish even if the topics already have a publisher"
    )
    options.accept_ros_arguments(parser)


def run_command(args: Namespace) -> None:
    """Publish the source, then raise `SourceError` if any frame was unreadable."""
    from rasod_ros.offline.batch import check_source_complete
    from rasod_ros.ros.tools.workflows import PlayConfig, play_source

    config = PlayConfig(
        rate_hz=args.rate,
        loop=args.loop,
        best_effort=args.best_effort,
        subscriber_timeout_seconds=args.wait,
        force=args.force,
        ros_arguments=args.ros_arguments,
    )
    source = source_options.open_source_or_synthetic_scene(args, inject_failures=True)
    play_source(source, config)
    check_source_complete(source)
