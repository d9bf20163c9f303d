"""Removal of control characters from terminal output, which may contain file and topic names."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from rasod_ros.utils.tables import replace_unprintable

_LINE_BREAK_PATTERN = re.compile("(\n)")
# tqdm also returns to the start of a line, and moves up between nested bars.
_PROGRESS_CONTROL_PATTERN = re.compile("(\n|\r|\x1b\\[A)")


class _PrintableStream:
    """A proxy of `stream` that replaces unprintable characters, except in `allowed_pattern`."""

    def __init__(self, stream: TextIO, allowed_pattern: re.Pattern[str]) -> None:
        self._stream, self._allowed_pattern = stream, allowed_pattern

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        parts = self._allowed_pattern.split(text)
        parts[::2] = map(replace_unprintable, parts[::2])
        return self._stream.write("".join(parts))


@contextmanager
def sanitize_terminal_output() -> Iterator[None]:
    """Send log records to stderr, and replace unprintable characters in stdout and stderr."""
    logging.basicConfig(
        format="%(message)s", stream=_PrintableStream(sys.stderr, _LINE_BREAK_PATTERN)
    )
    with (
        redirect_stdout(cast(TextIO, _PrintableStream(sys.stdout, _LINE_BREAK_PATTERN))),
        redirect_stderr(cast(TextIO, _PrintableStream(sys.stderr, _PROGRESS_CONTROL_PATTERN))),
    ):
        yield
