"""Train or fine-tune a network; run it again to resume."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from rasod_ros.errors import require_modules
from rasod_ros.utils.directories import lock_directory


def add_arguments(parser: ArgumentParser) -> None:
    """Add the recipe, data and output options to `parser`."""
    parser.add_argument(
        "recipe", help="a YAML file, or lite, base, finetune, paper, paper-swin, released"
    )
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        default=[],
        metavar="DIR",
        help="datasets or bags that replace the recipe's",
    )
    parser.add_argument(
        "--params-file",
        default="",
        metavar="FILE",
        help="the node's parameter file, whose palette, crop and alignment apply to the data",
    )
    parser.add_argument("--out", type=Path, help="the output directory (default: runs/RECIPE)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the recipe, such as network.experts=2",
    )
    parser.add_argument(
        "--workers", type=int, help="data-loading processes (default: up to 16 with a GPU, else 0)"
    )
    parser.add_argument(
        "--save-every", type=float, default=120, metavar="SECONDS", help="default: %(default)s"
    )


def run_command(args: Namespace) -> None:
    """Train with `args.recipe`, and print the path of the best checkpoint."""
    from rasod_ros.training.recipe import load_recipe

    recipe = load_recipe(
        args.recipe, data=args.data, overrides=args.set, params_file=args.params_file
    )
    require_modules("torch", "timm", "accelerate", "tensorboard", extra="train", purpose="training")
    output_directory = args.out or Path("runs") / Path(args.recipe).stem
    # Under torchrun, only rank 0 writes.
    is_writer = os.environ.get("RANK", "0") == "0"
    with lock_directory(output_directory) if is_writer else nullcontext():
        from rasod_ros.training.workflow import run_training

        run_training(
            recipe,
            output_directory,
            worker_count=args.workers,
            save_interval_seconds=args.save_every,
        )
