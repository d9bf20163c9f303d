"""File access: atomic writes, I/O errors that name the file, and size limits for reads."""

import fcntl
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rasod_ros.errors import RasodError

_TEMPORARY_PREFIX = ".rasod-"


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file, and rename it to `path` if the block raises no exception.

    Parent directories are created, and the temporary files of killed processes are deleted from
    the last one. The temporary file has the same suffix as `path`. With `private`, only the
    current user can read it. An `OSError` about it names `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_temporary_files(path.parent)
    temporary_path = path.with_name(f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    with attribute_os_errors(path, temporary_path):
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(temporary_path, flags, 0o600 if private else 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield temporary_path
            os.fsync(descriptor)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
            os.close(descriptor)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of `atomic_write` in `directory` that no process has locked."""
    for temporary_path in directory.glob(f"{_TEMPORARY_PREFIX}{'[0-9a-f]' * 32}*"):
        with suppress(OSError), temporary_path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            temporary_path.unlink()


def write_text_atomically(path: Path, text: str, *, private: bool = False) -> None:
    """Write `text` to `path` as UTF-8, with backslash escapes for unencodable characters."""
    with atomic_write(path, private=private) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def open_line_buffered(path: Path) -> io.TextIOWrapper:
    """Create a UTF-8 text file that is flushed after each line, and whose errors name `path`."""
    return io.TextIOWrapper(
        io.BufferedWriter(_AttributingFile(path, "w")),
        encoding="utf-8",
        errors="surrogateescape",
        newline="",
        line_buffering=True,
    )


class _AttributingFile(io.FileIO):
    def write(self, content: Any, /) -> int:
        with attribute_os_errors(Path(self.name)):
            return super().write(content)


def read_bounded_file(
    path: Path, max_mebibytes: int, *, file_type: str, error_type: type[RasodError]
) -> bytes:
    """Return the content of `path`, which may be a pipe.

    Raises:
        error_type: `path` is unreadable, or exceeds `max_mebibytes` and so is not `file_type`, a
            noun such as "an image". A regular file is then not read.
    """
    max_bytes = max_mebibytes * 2**20
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            content = b"" if size > max_bytes else file.read(size or max_bytes + 1)
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from None
    if max(size, len(content)) > max_bytes:
        raise error_type(
            f"{path} exceeds the limit of {max_mebibytes} MiB for {file_type}; check the path"
        )
    return content


@contextmanager
def attribute_os_errors(path: Path, temporary_path: Path | None = None) -> Iterator[None]:
    """Set `path` as the file name of an `OSError` that has none or names `temporary_path`.

    A failed `write` or `close`, as on a full disk, has no file name.
    """
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename) in ("None", str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
