"""A copy of the repository for tests that build or install the package."""

import shutil

from tests.helpers.paths import REPOSITORY_ROOT

_EXCLUDED_PATTERNS = (
    *(".*", "__pycache__", "*.egg-info", "build", "dist", "install", "log", "venv"),
    *("datasets", "runs", "tests"),
)


def copy_checkout(parent_directory):
    """Copy the sources, without build outputs, into `parent_directory` and return their root."""
    ignore = shutil.ignore_patterns(*_EXCLUDED_PATTERNS)
    return shutil.copytree(REPOSITORY_ROOT, parent_directory / "checkout", ignore=ignore)
