"""Convert an image dataset or a pair of videos to an MCAP bag with the node's input topics."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, mask, rate and output options to `parser`."""
    source_options.add_source_arguments(parser, include_masks=True)
    parser.add_argument("--out", type=Path, required=True, metavar="BAG", help="a new directory")
    parser.add_argument(
        "--rate",
        type=options.parse_positive_float,
        metavar="HZ",
        help="default: a video's frame rate, or 10",
    )
    options.add_overwrite_argument(parser)


def run_command(args: Namespace) -> None:
    """Write the bag to `args.out`, then raise `SourceError` if any frame was unreadable."""
    from rasod_ros.data.convert import convert_to_bag
    from rasod_ros.offline.batch import check_source_complete

    source = source_options.open_selected_source(args)
    frame_count = convert_to_bag(source, args.out, args.rate, overwrite=args.overwrite)
    print(f"Wrote {frame_count} frames to {args.out}")
    check_source_complete(source)
