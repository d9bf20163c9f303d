"""Install the bundle in this file's directory without a network, then run the GPU check."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from .archive import PROJECT_ARCHIVE, WHEELS_ARCHIVE, SplitArchive
from .environment import Installation
from .errors import BundleError, exit_on_error
from .gpu_check import GPU_TESTS, run_gpu_check
from .target import Target, check_target, detect_target


def check_excluded_packages(names: Sequence[str]) -> None:
    """Raise BundleError if the running interpreter lacks one of the distributions `names`."""
    missing_names = [name for name in names if not any(distributions(name=name))]
    if missing_names:
        raise BundleError(
            f"the bundle excludes {', '.join(missing_names)}, which {sys.executable} lacks; use "
            "another interpreter, rebuild without that --exclude, or pass --allow-missing"
        )


def install_bundle(bundle_directory: Path, installation: Installation, allow_missing: bool) -> None:
    """Validate the bundle, then install the archives that `installation` does not have yet.

    A missing package raises BundleError unless `allow_missing`; a version conflict with an
    inherited package prints a warning.
    """
    wheels = SplitArchive.load(bundle_directory, WHEELS_ARCHIVE)
    project = SplitArchive.load(bundle_directory, PROJECT_ARCHIVE)
    check_target(Target(**wheels.metadata["target"]), detect_target())
    if not allow_missing:
        check_excluded_packages(wheels.metadata["excluded_packages"])
    installation.check_root()
    needs_wheels = not installation.has_wheels(wheels)
    needs_project = needs_wheels or not installation.has_project(project)
    invalid_parts = [
        *(wheels.find_invalid_parts() if needs_wheels else []),
        *(project.find_invalid_parts() if needs_project else []),
    ]
    if invalid_parts:
        raise BundleError(f"{', '.join(invalid_parts)}; copy again into {bundle_directory}")
    if needs_wheels:
        print(f"Installing {len(wheels.metadata['pins'])} wheels", flush=True)
        installation.install_wheels(wheels)
    if needs_project:
        print("Installing the project", flush=True)
        installation.install_project(project)
    for requirement in installation.find_unmet_requirements():
        if "not installed" in requirement and not allow_missing:
            raise BundleError(f"{requirement} Rebuild the wheels, or pass --allow-missing")
        print(f"warning: {requirement}", file=sys.stderr)
    print(f"Installed. Activate with: . {installation.python.with_name('activate')}", flush=True)


def create_parser() -> argparse.ArgumentParser:
    """Return the installer's parser; default paths are relative to the working directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--destination",
        type=Path,
        default="rasod",
        help="the directory for the venv and the project (default: %(default)s)",
    )
    parser.add_argument("--install-only", action="store_true", help="skip the GPU check")
    parser.add_argument(
        "--allow-missing",
        action="store_true",
        help="accept packages that pip does not find, such as JetPack's OpenCV",
    )
    parser.add_argument(
        "--report-directory", type=Path, help="the report's directory (default: DESTINATION/report)"
    )
    parser.add_argument(
        "--pytest-arguments",
        type=shlex.split,
        default=shlex.join(GPU_TESTS),
        metavar="ARGUMENTS",
        help="the arguments of pytest (default: %(default)s)",
    )
    parser.add_argument(
        "--bench-arguments",
        type=shlex.split,
        default="",
        metavar="ARGUMENTS",
        help="options of `rasod bench`, as in --bench-arguments='--no-baseline'",
    )
    return parser


def run_installer(bundle_directory: Path, arguments: argparse.Namespace) -> None:
    """Install the bundle in `bundle_directory` and run the check, as the command line selects."""
    installation = Installation(arguments.destination.resolve())
    install_bundle(bundle_directory, installation, arguments.allow_missing)
    if not arguments.install_only:
        report_directory = (arguments.report_directory or installation.root / "report").resolve()
        run_gpu_check(
            installation, report_directory, arguments.pytest_arguments, arguments.bench_arguments
        )


def main() -> None:
    """Run the entry point of install.pyz."""
    bundle_directory = Path(sys.argv[0]).resolve().parent
    exit_on_error(lambda: run_installer(bundle_directory, create_parser().parse_args()))
