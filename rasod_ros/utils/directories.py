"""Exclusive use of an output directory, and staging of the files that replace its contents."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rasod_ros.errors import SettingsError

STAGING_DIRECTORY_NAME = ".rasod-partial"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it. If it was created and is still empty on exit, delete it.

    The kernel releases the lock when the process ends, so a killed run leaves no stale lock.

    Raises:
        SettingsError: `directory` is a file, or another run has locked it.
    """
    is_preexisting = directory.exists()
    if is_preexisting and not directory.is_dir():
        raise SettingsError(f"{directory} is a file, not a directory; choose another --out")
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise SettingsError(
            f"{directory} is in use by another run; wait until it ends, or choose another --out"
        ) from None
    try:
        yield
    finally:
        if not is_preexisting:
            with suppress(OSError):
                directory.rmdir()
        os.close(descriptor)


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty hidden subdirectory of the locked `directory`, and delete it on exit."""
    staging_directory = directory / STAGING_DIRECTORY_NAME
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def move_files(source_directory: Path, destination_directory: Path) -> None:
    """Move each file under `source_directory` to its relative path in `destination_directory`."""
    for path in sorted(filter(Path.is_file, source_directory.rglob("*"))):
        destination_path = destination_directory / path.relative_to(source_directory)
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination_path)
