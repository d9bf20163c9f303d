"""Build a bundle that installs the project on a machine without a network."""

import argparse
import os
import re
import shutil
import tempfile
import zipapp
import zipfile
from dataclasses import asdict
from pathlib import Path

from .archive import (
    BOOTSTRAP_DIRECTORY,
    PACKAGES_DIRECTORY,
    PROJECT_ARCHIVE,
    WHEELS_ARCHIVE,
    write_archive,
)
from .errors import BundleError, exit_on_error, run_command
from .target import Target, detect_target
from .wheels import compress_wheel, download_wheels, resolve_requirements

INSTALLER_NAME = "install.pyz"
INSTALLER_MODULES = (
    "__init__",
    "archive",
    "environment",
    "errors",
    "gpu_check",
    "install",
    "target",
)
# The target may lack ensurepip, and installing the project from source needs setuptools.
_BOOTSTRAP_REQUIREMENTS = ("pip>=23", "setuptools>=70.1")
_BYTES_PER_MIB = 1 << 20


def list_project_files(source_directory: Path) -> dict[str, Path]:
    """Map relative names to paths for the files of a checkout that git does not ignore."""
    names = run_command(
        *("git", "-C", source_directory, "ls-files", "-z"),
        *("--cached", "--others", "--exclude-standard"),
        failure=f"--source {source_directory} is not a git checkout; clone the project",
    ).split("\0")
    files = {name: source_directory / name for name in names if (source_directory / name).is_file()}
    if "setup.py" not in files:
        raise BundleError(f"--source {source_directory} has no setup.py; pass the checkout's root")
    return files


def write_installer(output_directory: Path) -> None:
    """Write the modules that run on the target as one executable zip file."""
    with tempfile.TemporaryDirectory() as directory:
        package_directory = Path(directory, "bundle")
        package_directory.mkdir()
        for module in INSTALLER_MODULES:
            shutil.copy(Path(__file__).with_name(f"{module}.py"), package_directory)
        zipapp.create_archive(
            directory, output_directory / INSTALLER_NAME, main="bundle.install:main"
        )


def write_wheels_archive(arguments: argparse.Namespace, project_files: dict[str, Path]) -> None:
    """Resolve, download and compress the wheels that the parsed command line selects."""
    target = Target(arguments.python_version, arguments.architecture, arguments.glibc_minor)
    with tempfile.TemporaryDirectory() as directory:
        # Reading the metadata writes an egg-info directory, so it runs on a copy.
        project_directory = Path(directory, "project")
        for name, path in project_files.items():
            (project_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, project_directory / name)
        print(f"Resolving dependencies for {target}", flush=True)
        pins_by_directory = {
            PACKAGES_DIRECTORY: resolve_requirements(
                target, arguments.require, arguments.exclude, project_directory, arguments.extras
            ),
            BOOTSTRAP_DIRECTORY: resolve_requirements(target, _BOOTSTRAP_REQUIREMENTS),
        }
        files = {}
        for name, pins in pins_by_directory.items():
            print(f"Downloading and compressing {len(pins)} wheels ({name})", flush=True)
            for path in download_wheels(target, pins, Path(directory, name)):
                files[f"{name}/{path.name}.xz"] = compress_wheel(
                    path, arguments.cache_directory, arguments.xz_preset
                )
    metadata = {
        "target": asdict(target),
        "excluded_packages": arguments.exclude,
        "pins": pins_by_directory[PACKAGES_DIRECTORY],
    }
    manifest_path = arguments.output_directory / f"{WHEELS_ARCHIVE}.json"
    write_archive(manifest_path, files, arguments.part_size_bytes, metadata, zipfile.ZIP_STORED)


def build_bundle(arguments: argparse.Namespace) -> None:
    """Write the bundle that the parsed command line selects, and print its files' sizes."""
    output_directory = arguments.output_directory.resolve()
    project_files = {
        name: path
        for name, path in list_project_files(arguments.source.resolve()).items()
        if not _is_bundle_file(path, output_directory)
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    if not arguments.project_only:
        write_wheels_archive(arguments, project_files)
    manifest_path = output_directory / f"{PROJECT_ARCHIVE}.json"
    write_archive(manifest_path, project_files, arguments.part_size_bytes, {}, zipfile.ZIP_DEFLATED)
    write_installer(output_directory)
    for path in sorted(output_directory.iterdir()):
        if _is_bundle_file(path, output_directory):
            print(f"{path.stat().st_size / _BYTES_PER_MIB:8.1f} MiB  {path}")
    print(f"Copy these files into one directory of the target, and run: python3 {INSTALLER_NAME}")


def _is_bundle_file(path: Path, output_directory: Path) -> bool:
    pattern = rf"({WHEELS_ARCHIVE}|{PROJECT_ARCHIVE})\.(\d+|json)|{re.escape(INSTALLER_NAME)}"
    return path.parent == output_directory and bool(re.fullmatch(pattern, path.name))


def _parse_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_part_size(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text) * _BYTES_PER_MIB


def _parse_python_version(text: str) -> str:
    if not (match := re.fullmatch(r"(3\.[1-9]\d)(\.\d+)?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version from 3.10 on, such as 3.12")
    return match[1]


def _parse_glibc_minor(text: str) -> int:
    if not (match := re.fullmatch(r"2\.(\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a glibc version such as 2.35")
    return int(match[1])


def create_parser() -> argparse.ArgumentParser:
    """Return the builder's parser; the target's Python and architecture default to the host's."""
    host = detect_target()
    parser = argparse.ArgumentParser(prog="python -m tools.bundle.build", description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument(
        "--python-version",
        type=_parse_python_version,
        default=host.python_version,
        help="the target's Python (default: %(default)s)",
    )
    parser.add_argument(
        "--architecture",
        choices=("x86_64", "aarch64"),
        default=host.architecture,
        help="the target's `uname -m` (default: %(default)s)",
    )
    parser.add_argument(
        "--glibc",
        dest="glibc_minor",
        type=_parse_glibc_minor,
        default="2.35",
        metavar="VERSION",
        help="the oldest glibc to support (default: %(default)s, as in Ubuntu 22.04)",
    )
    for option, description in (
        ("--extras", "the project's extras to include; the GPU check needs test and a GPU extra"),
        ("--exclude", "packages that the target's interpreter already has"),
    ):
        parser.add_argument(
            option,
            type=_parse_names,
            action="extend",
            default=[],
            metavar="NAME,...",
            help=description,
        )
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="an additional requirement, such as 'numpy<2'; repeatable",
    )
    parser.add_argument(
        "--part-size-mib",
        dest="part_size_bytes",
        type=_parse_part_size,
        default="1024",
        metavar="MIB",
        help="the maximum size of a part (default: %(default)s)",
    )
    parser.add_argument(
        "--xz-preset",
        type=int,
        choices=range(10),
        default=6,
        help="0 is fastest, 9 is smallest (default: %(default)s)",
    )
    parser.add_argument(
        "--cache-directory",
        type=Path,
        default=Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "rasod_ros", "bundle"),
        help="where compressed wheels are cached (default: %(default)s)",
    )
    parser.add_argument(
        "--source",
        type=Path,
        default=Path(__file__).resolve().parents[2],
        help="the checkout to bundle (default: this one)",
    )
    parser.add_argument(
        "--project-only", action="store_true", help="rebuild the project's parts, not the wheels'"
    )
    return parser


if __name__ == "__main__":
    exit_on_error(lambda: build_bundle(create_parser().parse_args()))
