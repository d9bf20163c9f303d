"""Options that several commands share, except those that select a source."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rasod_ros.parameters import Parameters

_PARAMETER_OPTIONS = (
    "model",
    "backend",
    "precision",
    "input_size",
    "cpu_threads",
    "gpu_id",
    "alignment",
    "auto_align",
    "check_alignment",
    "save_alignment",
    "undistort",
)


def add_detector_arguments(
    parser: ArgumentParser, *, multiple_models: bool = False, include_backend: bool = True
) -> None:
    """Add the options that set node parameters, which `load_node_parameters` reads.

    `multiple_models` makes `--model` repeatable. `include_backend` adds `--backend`.
    """
    group = parser.add_argument_group("detector")
    group.add_argument(
        "--model",
        action="append" if multiple_models else "store",
        metavar="FILE",
        help="lite, a checkpoint, an exported model or the authors' .pth"
        + ("; repeat it to compare, with `default` for the default one" if multiple_models else ""),
    )
    if include_backend:
        group.add_argument("--backend", help="auto (default), tensorrt, torch or openvino")
    group.add_argument("--precision", help="auto (default), fp32, fp16, bf16 or int8")
    group.add_argument(
        "--input-size", type=int, metavar="PIXELS", help="the network's input width and height"
    )
    group.add_argument(
        "--cpu-threads", type=int, metavar="N", help="the maximum number of inference threads"
    )
    group.add_argument("--gpu-id", type=int, metavar="N", help="the CUDA device (default: 0)")
    group.add_argument("--alignment", metavar="FILE", help="a file from `rasod align`")
    for option, name, description in (
        ("--no-auto-align", "auto_align", "use one camera instead of correcting a misalignment"),
        ("--no-check-alignment", "check_alignment", "neither check nor correct the alignment"),
    ):
        group.add_argument(option, dest=name, action="store_false", default=None, help=description)
    group.add_argument(
        "--save-alignment", metavar="FILE", help="write the measured alignment to a new file"
    )
    group.add_argument(
        "--undistort", action="store_true", default=None, help="undistort with a bag's camera_info"
    )
    group.add_argument(
        "--params-file",
        action="append",
        type=Path,
        metavar="FILE",
        help="the node's parameter file; a later one takes precedence",
    )


def load_node_parameters(args: Namespace, **overrides: object) -> "Parameters":
    """Load `--params-file`, overridden by the options in `args` and then by `overrides`.

    Raises:
        SettingsError: The file is unreadable, or a value is invalid.
    """
    from rasod_ros.parameters import load_parameters

    option_values = {name: getattr(args, name, None) for name in _PARAMETER_OPTIONS}
    return load_parameters(args.params_file, **option_values | overrides)


def add_degradation_arguments(parser: ArgumentParser, help_prefix: str) -> None:
    """Add `--degrade` and `--seed`. The help lists the fault names after `help_prefix`."""
    parser.add_argument(
        "--degrade",
        action="append",
        default=[],
        metavar="FAULT[@START-END]",
        help=f"{help_prefix} low-light, noise, blur, contrast, hot-block, no-rgb, no-thermal",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed of the degradations")


def add_overwrite_argument(parser: ArgumentParser) -> None:
    """Add `--overwrite`, without which a command rejects an existing output path."""
    parser.add_argument("--overwrite", action="store_true", help="replace existing output")


def add_report_arguments(parser: ArgumentParser) -> None:
    """Add `--json` and `--markdown`, the output paths of a command that prints tables."""
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="write the tables as Markdown"
    )


def accept_ros_arguments(parser: ArgumentParser) -> None:
    """Allow `--ros-args`; it and all later arguments become the list `args.ros_arguments`."""
    parser.set_defaults(ros_arguments=[])


def parse_positive_float(text: str) -> float:
    """Convert `text` to a finite number greater than 0, or raise `ArgumentTypeError`."""
    try:
        value = float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a number") from None
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"{text} is not a finite number above 0")
    return value
