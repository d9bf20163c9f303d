"""The entry point: argument parsing, and conversion of errors to a message and an exit status."""

import argparse
import importlib
import logging
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from rasod_ros.cli import commands
from rasod_ros.cli.terminal import sanitize_terminal_output
from rasod_ros.errors import RasodError, describe_error
from rasod_ros.utils.tables import replace_unprintable


class _StoreOnceAction(argparse.Action):
    """Replaces argparse's default action, which silently keeps the last of repeated values."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        stored_values = vars(namespace).setdefault("_stored_values", {})
        if stored_values.setdefault(self.dest, values) != values:
            parser.error(f"{option_string} is repeated with different values; keep one")
        setattr(namespace, self.dest, values)


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for action_name in (None, "store"):
            self.register("action", action_name, _StoreOnceAction)

    def error(self, message: str) -> NoReturn:
        super().error(replace_unprintable(message))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv`), and return its exit status.

    The status is 0 on success, 1 after an error and 130 after SIGINT or SIGTERM. A usage error
    raises `SystemExit` with status 2.
    """
    with sanitize_terminal_output():
        args = _parse_arguments(list(sys.argv[1:] if arguments is None else arguments))
        logging.getLogger("rasod_ros").setLevel(logging.INFO)
        # The default SIGTERM action would leak temporary files, shared memory and subprocesses.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            args.run_command(args)
        except (RasodError, OSError) as error:
            print(f"rasod: {replace_unprintable(describe_error(error))}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="rasod", description="Reliability-aware RGB-thermal salient object detection."
    )
    subparsers = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(run_command=module.run_command)
        module.add_arguments(subparser)
    return parser


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Parse `arguments`, storing `--ros-args` and all that follows it in `ros_arguments`."""
    ros_index = arguments.index("--ros-args") if "--ros-args" in arguments else len(arguments)
    parser = _build_parser()
    args = parser.parse_args(arguments[:ros_index])
    if arguments[ros_index:] and not hasattr(args, "ros_arguments"):
        parser.error(f"{args.command} does not accept --ros-args")
    args.ros_arguments = arguments[ros_index:]
    return args
