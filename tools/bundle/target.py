"""The interpreter and platform that a bundle's wheels are for."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass

from .errors import BundleError


@dataclass(frozen=True)
class Target:
    """A Linux machine: `python_version` such as "3.12", `uname -m`, and the N of glibc 2.N."""

    python_version: str
    architecture: str
    glibc_minor: int


def detect_target() -> Target:
    """Describe the running interpreter; `glibc_minor` is 0 without glibc."""
    library, version = platform.libc_ver()
    return Target(
        f"{sys.version_info.major}.{sys.version_info.minor}",
        platform.machine(),
        int(version.split(".")[1]) if library == "glibc" else 0,
    )


def check_target(expected: Target, actual: Target) -> None:
    """Raise BundleError unless wheels for `expected` run on `actual`."""
    if actual.architecture != expected.architecture:
        raise BundleError(
            f"the bundle is for {expected.architecture}, but this machine is "
            f"{actual.architecture}; rebuild it with --architecture {actual.architecture}"
        )
    if actual.python_version != expected.python_version:
        raise BundleError(
            f"the bundle is for Python {expected.python_version}, but {sys.executable} is "
            f"{actual.python_version}; run it with python{expected.python_version}, or rebuild it "
            "with another --python-version"
        )
    if actual.glibc_minor < expected.glibc_minor:
        raise BundleError(
            f"the bundle is for glibc 2.{expected.glibc_minor} or later, but this machine has "
            f"2.{actual.glibc_minor}; rebuild it with --glibc 2.{actual.glibc_minor}"
        )
