"""Resolution, download and recompression of wheels for another machine.

uv resolves, because pip evaluates environment markers for the running interpreter only and cannot
exclude a package.
"""

import copy
import lzma
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename

from .archive import compute_digest
from .errors import BundleError, run_command
from .target import Target

_PIP = (sys.executable, "-m", "pip", "--quiet")
_LEGACY_PLATFORMS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_DICTIONARY_SIZE_BYTES = 32 << 20


def resolve_requirements(
    target: Target,
    requirements: Sequence[str],
    excluded_packages: Sequence[str] = (),
    project_directory: Path | None = None,
    extras: Sequence[str] = (),
) -> list[str]:
    """Return NAME==VERSION for each package that `target` needs; raise BundleError on a conflict.

    The roots are `requirements` and the dependencies of `project_directory` with `extras`.
    `excluded_packages` are omitted, with the packages that only they depend on.
    """
    with tempfile.TemporaryDirectory() as directory:
        requirements_path, excludes_path = Path(directory, "roots.in"), Path(directory, "excludes")
        requirements_path.write_text("\n".join(requirements))
        excludes_path.write_text("\n".join(excluded_packages))
        pins_path = Path(directory, "pins")
        run_command(
            *(sys.executable, "-m", "uv", "pip", "compile", requirements_path),
            *([project_directory / "setup.py"] if project_directory else []),
            *(f"--extra={extra}" for extra in extras),
            f"--excludes={excludes_path}",
            f"--python={sys.executable}",
            f"--python-version={target.python_version}",
            f"--python-platform={target.architecture}-manylinux_2_{target.glibc_minor}",
            *("--no-annotate", "--no-header", f"--output-file={pins_path}", "--quiet"),
            failure=f"uv cannot resolve the dependencies for {target}; see its message above",
        )
        return pins_path.read_text().split()


def download_wheels(target: Target, pins: Sequence[str], output_directory: Path) -> list[Path]:
    """Download `pins` for `target` into `output_directory` and return the wheels' paths.

    A package without a wheel is built from source; raise BundleError if `target` cannot run it.
    """
    if not pins:
        return []
    platforms = _list_platform_tags(target)
    run_command(
        *(*_PIP, "download", "--no-deps", "--dest", output_directory, *pins),
        f"--python-version={target.python_version}",
        *(f"--platform={platform}" for platform in platforms),
        failure=f"pip cannot download the packages for {target}; see its message above",
    )
    for path in sorted(output_directory.iterdir()):
        if path.suffix != ".whl":
            run_command(
                *(*_PIP, "wheel", "--no-deps", "--wheel-dir", output_directory, path),
                failure=f"pip cannot build a wheel from {path.name}; see its message above",
            )
    version = tuple(map(int, target.python_version.split(".")))
    interpreter = "cp" + target.python_version.replace(".", "")
    supported_tags = {
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    }
    wheel_paths = sorted(output_directory.glob("*.whl"))
    for path in wheel_paths:
        name, package_version, _, wheel_tags = parse_wheel_filename(path.name)
        if supported_tags.isdisjoint(wheel_tags):
            raise BundleError(
                f"{name} {package_version} has no wheel for {target}; select another version "
                "with --require, or install it on the target and pass --exclude"
            )
    return wheel_paths


def compress_wheel(wheel_path: Path, cache_directory: Path, preset: int) -> Path:
    """Return the path of an xz copy of the wheel, cached in `cache_directory`.

    The members are stored without deflate first, so that xz (`preset` 0 to 9) sees their content.
    The decompressed file is a valid wheel with the same members.
    """
    cache_path = cache_directory / f"{compute_digest(wheel_path.read_bytes())}-{preset}.xz"
    if cache_path.is_file():
        return cache_path
    filters = [{"id": lzma.FILTER_LZMA2, "preset": preset, "dict_size": _DICTIONARY_SIZE_BYTES}]
    if "x86_64" in wheel_path.name:
        filters.insert(0, {"id": lzma.FILTER_X86})
    cache_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory) as directory:
        stored_path, compressed_path = Path(directory, "stored"), Path(directory, "compressed")
        with zipfile.ZipFile(wheel_path) as source, zipfile.ZipFile(stored_path, "w") as stored:
            for member in source.infolist():
                stored.writestr(copy.copy(member), source.read(member), zipfile.ZIP_STORED)
        with (
            stored_path.open("rb") as stream,
            lzma.open(compressed_path, "w", filters=filters) as xz,
        ):
            shutil.copyfileobj(stream, xz)
        compressed_path.replace(cache_path)
    return cache_path


def _list_platform_tags(target: Target) -> list[str]:
    """Return the manylinux tags that `target` supports, newest first."""
    prefixes = []
    for minor in range(target.glibc_minor, 4, -1):
        prefixes.append(f"manylinux_2_{minor}")
        if minor in _LEGACY_PLATFORMS:
            prefixes.append(_LEGACY_PLATFORMS[minor])
    return [f"{prefix}_{target.architecture}" for prefix in prefixes]
