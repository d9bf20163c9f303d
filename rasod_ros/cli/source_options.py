"""The options that select a source, and their conversion to the objects that workflows take."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rasod_ros.errors import SettingsError

if TYPE_CHECKING:
    from rasod_ros.data.source import Source, SourceSelection
    from rasod_ros.offline.batch import SourceBatch


def add_source_arguments(
    parser: ArgumentParser, *, multiple_sources: bool = False, include_masks: bool = False
) -> None:
    """Add SOURCE, `--rgb`, `--thermal` and the selection options.

    `multiple_sources` makes SOURCE a list. `include_masks` adds `--masks` and `--mask-topic`.
    """
    parser.add_argument(
        "source",
        nargs="*" if multiple_sources else "?",
        type=Path,
        metavar="SOURCE",
        help="a bag, or a directory with RGB/, T/ and optionally GT/",
    )
    for camera in ("rgb", "thermal"):
        parser.add_argument(
            f"--{camera}", type=Path, metavar="PATH", help="an image, a directory or a video"
        )
    parser.set_defaults(masks=None, params_file=None)
    if include_masks:
        parser.add_argument(
            "--masks",
            type=Path,
            metavar="DIR",
            help="masks matched by file stem instead of GT/, or by stamp for a bag",
        )
    add_selection_arguments(parser, include_mask_topic=include_masks)


def add_selection_arguments(
    parser: ArgumentParser, *, include_mask_topic: bool, include_stride: bool = True
) -> None:
    """Add to `parser` the topic, time range and stride options that `parse_selection` reads."""
    group = parser.add_argument_group("source selection")
    for role in ("rgb", "thermal", "depth", *(["mask"] if include_mask_topic else [])):
        group.add_argument(
            f"--{role}-topic",
            default="",
            metavar="TOPIC",
            help="the bag's topic, if the choice is ambiguous; `none` disables it",
        )
    for option, default in (("--start", 0.0), ("--end", math.inf)):
        group.add_argument(
            option,
            type=float,
            default=default,
            metavar="SECONDS",
            help="offset into a bag or video",
        )
    if include_stride:
        group.add_argument("--stride", type=int, metavar="N", help="use every Nth frame")
    parser.set_defaults(stride=1)


def parse_selection(args: Namespace) -> "SourceSelection":
    """Return the selection in `args`. It has no mask topic unless the command reads masks.

    Raises:
        SettingsError: The time range is empty or negative, or the stride is less than 1.
    """
    from rasod_ros.data.source import NO_TOPIC, SourceSelection

    if not 0 <= args.start < args.end:
        raise SettingsError(
            f"--start must be 0 or more, and less than --end; got {args.start:g} and {args.end:g}"
        )
    if args.stride < 1:
        raise SettingsError(f"--stride must be 1 or more; got {args.stride}")
    return SourceSelection(
        start_seconds=args.start,
        end_seconds=args.end,
        stride=args.stride,
        rgb_topic=args.rgb_topic,
        thermal_topic=args.thermal_topic,
        depth_topic=args.depth_topic,
        mask_topic=getattr(args, "mask_topic", NO_TOPIC),
    )


def has_source(args: Namespace) -> bool:
    """Return whether `args` contains SOURCE, `--rgb` or `--thermal`."""
    return bool(args.source or args.rgb or args.thermal)


def open_selected_source(args: Namespace, selection: "SourceSelection | None" = None) -> "Source":
    """Open the source in `args`. `selection`, if set, replaces the selection options.

    Raises:
        RasodError: The options are invalid, or the source cannot be opened.
    """
    from rasod_ros.data.factory import open_source
    from rasod_ros.parameters import load_parameters

    return open_source(
        args.source,
        rgb_path=args.rgb,
        thermal_path=args.thermal,
        mask_path=args.masks,
        selection=selection or parse_selection(args),
        parameters=load_parameters(args.params_file),
    )


def open_source_or_synthetic_scene(args: Namespace, *, inject_failures: bool) -> "Source":
    """Open the source in `args` or, if there is none, print a notice and return a synthetic one.

    `inject_failures` adds camera failures to the synthetic scene.
    """
    from rasod_ros.data.synthetic import SyntheticScene

    if has_source(args):
        return open_selected_source(args)
    print("No source was given, so this is a generated scene, not a real camera's.", flush=True)
    return SyntheticScene(inject_failures=inject_failures)


def parse_source_batch(args: Namespace) -> "SourceBatch":
    """Return the unopened sources in `args`, for a command that accepts multiple sources."""
    from rasod_ros.offline.batch import SourceBatch
    from rasod_ros.parameters import load_parameters

    return SourceBatch(
        paths=args.source,
        rgb_path=args.rgb,
        thermal_path=args.thermal,
        mask_path=args.masks,
        selection=parse_selection(args),
        parameters=load_parameters(args.params_file),
    )
