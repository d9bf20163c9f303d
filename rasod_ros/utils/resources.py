"""Lookup of the bundled resource files, with only the standard library."""

import sys
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_resource_path(relative_path: str) -> Path:
    """Return the absolute path of a bundled file, such as `config/rasod.yaml`.

    `relative_path` is resolved against the checkout, or else against `share/rasod_ros` under the
    install prefix. The file's existence is not checked.
    """
    checkout = PACKAGE_DIRECTORY.parent
    prefixes = [*PACKAGE_DIRECTORY.parents, Path(sys.prefix)]
    candidates = [checkout, *(prefix / "share" / "rasod_ros" for prefix in prefixes)]
    root = next((path for path in candidates if (path / "package.xml").is_file()), checkout)
    return root / relative_path
