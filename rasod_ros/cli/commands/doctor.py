"""Check the installation, and print the command that fixes each problem."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Leave `parser` unchanged, because the command has no options."""


def run_command(args: Namespace) -> None:
    """Print the result of each check, then raise `RasodError` if any failed."""
    from rasod_ros.doctor.checks import print_report

    print_report()
