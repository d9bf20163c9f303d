"""Error reporting shared by the builder and the installer."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Mapping


class BundleError(Exception):
    """A failure whose one-line message states the cause and the fix."""


def run_command(*command: object, failure: str, env: Mapping[str, str] | None = None) -> str:
    """Run `command` and return its stdout; its stderr is inherited.

    Raise BundleError with the message `failure` if the exit status is not 0.
    """
    arguments = [str(argument) for argument in command]
    result = subprocess.run(arguments, stdout=subprocess.PIPE, text=True, env=env)
    if result.returncode:
        raise BundleError(failure)
    return result.stdout


def exit_on_error(function: Callable[[], None]) -> None:
    """Call `function`; on a BundleError or OSError, print one line and exit with status 1."""
    try:
        function()
    except (BundleError, OSError) as error:
        sys.exit(f"error: {error}")
