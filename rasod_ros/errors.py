"""Exceptions for user errors. Each message is one line that states the cause and the fix.

Launch files import this module in ROS's interpreter, so it uses only the standard library.
"""

import errno
import importlib.util
import shlex
import sys


class RasodError(Exception):
    """Base class of every error that the user can fix."""


class SettingsError(RasodError, ValueError):
    """A parameter, recipe key or command-line argument is invalid."""


class FrameError(RasodError, ValueError):
    """An image or a CameraInfo message is invalid or unsupported."""


class SourceError(RasodError):
    """A dataset directory, video or bag cannot be read."""


class ModelError(RasodError):
    """A model file is missing, corrupt or in an unsupported format."""


class BackendError(RasodError):
    """An inference backend failed to initialize or returned an invalid result."""


class MissingExtraError(RasodError):
    """An optional dependency is not installed."""


def describe_error(error: Exception) -> str:
    """Return the message of `error`; for an `OSError`, the file, the cause and any known fix."""
    if not isinstance(error, OSError) or not error.filename:
        return str(error)
    is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    fix_hint = "; free disk space, or write to another disk" if is_disk_full else ""
    return f"{error.filename}: {error.strerror}{fix_hint}"


def format_pip_command(*arguments: str) -> str:
    """Return the shell command that runs this interpreter's pip with `arguments`.

    A bare `pip` on the user's PATH may belong to another environment.
    """
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def format_install_command(extra: str) -> str:
    """Return the shell command that installs the package's `extra` from the checkout."""
    return format_pip_command("install", f".[{extra}]")


def require_modules(*modules: str, extra: str, purpose: str) -> None:
    """Check that each of `modules` is installed, without importing it.

    Args:
        modules: Top-level module names.
        extra: The package extra that provides them.
        purpose: The operation that needs them, as the subject of the error message.

    Raises:
        MissingExtraError: A module is not installed.
    """
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}; in the checkout, run: {format_install_command(extra)}"
            )
