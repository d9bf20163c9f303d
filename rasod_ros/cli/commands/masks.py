"""Send a training set to CVAT, or import the masks that were corrected there."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the `export` and `import` actions to `parser`."""
    actions = parser.add_subparsers(dest="action", required=True)
    export_parser = actions.add_parser("export", help="write images.zip and annotations.zip")
    import_parser = actions.add_parser("import", help="replace drafts with corrected masks")
    for action_parser in (export_parser, import_parser):
        action_parser.add_argument("dataset", type=Path, metavar="SET", help="the training set")
        options.add_overwrite_argument(action_parser)
    export_parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="receives the two archives"
    )
    import_parser.add_argument(
        "archive", type=Path, metavar="ZIP", help='exported as "Segmentation mask 1.1"'
    )


def run_command(args: Namespace) -> None:
    """Run `args.action` on `args.dataset`."""
    from rasod_ros.offline.extraction.mask_exchange import export_masks, import_masks

    if args.action == "export":
        export_masks(args.dataset, args.out, overwrite=args.overwrite)
    else:
        import_masks(args.dataset, args.archive, overwrite=args.overwrite)
