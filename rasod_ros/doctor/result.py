"""The result of one installation check."""

from enum import Enum
from typing import NamedTuple

_MAX_ERROR_LENGTH = 300


class CheckState(str, Enum):
    """ABSENT disables an optional feature; BROKEN prevents normal use."""

    OK = "ok"
    ABSENT = "absent"
    BROKEN = "broken"


class CheckResult(NamedTuple):
    """A check's state, a one-line `message`, and the command or instruction that fixes it."""

    state: CheckState
    message: str
    fix_hint: str = ""


def format_error(error: BaseException) -> str:
    """Return the type and message of `error` on one line, truncated."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:_MAX_ERROR_LENGTH]
