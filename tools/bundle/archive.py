"""Zip archives split into parts.

The archive NAME is stored as NAME.001, NAME.002 and so on, and the manifest NAME.json, which holds
each part's SHA-256 digest and the archive's metadata.
"""

from __future__ import annotations

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .errors import BundleError

WHEELS_ARCHIVE = "wheels"
PROJECT_ARCHIVE = "project"
# Directories of the wheels archive: what the venv receives, and what performs the installation.
PACKAGES_DIRECTORY = "packages"
BOOTSTRAP_DIRECTORY = "bootstrap"


def compute_digest(data: bytes) -> str:
    """Return the SHA-256 digest of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def write_archive(
    manifest_path: Path,
    files: Mapping[str, Path],
    part_size_bytes: int,
    metadata: Mapping[str, Any],
    compression: int,
) -> None:
    """Write the manifest and, beside it, parts of at most `part_size_bytes`, replacing old parts.

    `files` maps member names to source paths, and `compression` is a `zipfile` constant. Members
    have no modification time, so the same content produces the same digests.
    """
    directory, name = manifest_path.parent, manifest_path.stem
    with tempfile.TemporaryFile(dir=directory) as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            for member_name, path in sorted(files.items()):
                archive.writestr(zipfile.ZipInfo(member_name), path.read_bytes(), compression)
        for path in directory.glob(f"{name}.*"):
            if path.suffix[1:].isdigit():
                path.unlink()
        stream.seek(0)
        digests = {}
        for index, data in enumerate(iter(partial(stream.read, part_size_bytes), b""), 1):
            part_name = f"{name}.{index:03}"
            (directory / part_name).write_bytes(data)
            digests[part_name] = compute_digest(data)
    manifest_path.write_text(json.dumps({"parts": digests, "metadata": metadata}, indent=2) + "\n")


@dataclass(frozen=True)
class SplitArchive:
    """An archive as its manifest describes it; `part_digests` maps file names to SHA-256."""

    directory: Path
    part_digests: dict[str, str]
    metadata: dict[str, Any]

    @classmethod
    def load(cls, directory: Path, name: str) -> SplitArchive:
        """Read `directory`/`name`.json; raise BundleError if it is missing or malformed."""
        path = directory / f"{name}.json"
        try:
            manifest = json.loads(path.read_bytes())
            return cls(directory, dict(manifest["parts"]), dict(manifest["metadata"]))
        except FileNotFoundError:
            raise BundleError(f"manifest {path} is missing; copy it from the bundle") from None
        except (ValueError, KeyError, TypeError):
            raise BundleError(f"manifest {path} is corrupt; copy it again") from None

    @property
    def digest(self) -> str:
        """A short identifier of the archive's content."""
        return compute_digest("".join(self.part_digests.values()).encode())[:12]

    def find_invalid_parts(self) -> list[str]:
        """Return a description of each part that is missing or has the wrong digest."""
        descriptions = []
        for name, expected_digest in self.part_digests.items():
            path = self.directory / name
            if not path.is_file():
                descriptions.append(f"{name} is missing")
            elif compute_digest(path.read_bytes()) != expected_digest:
                descriptions.append(f"{name} is corrupt (SHA-256 mismatch)")
        return descriptions

    def extract_files(self, output_directory: Path) -> None:
        """Join the parts and extract every member into `output_directory`, whose parent exists."""
        with tempfile.TemporaryFile(dir=output_directory.parent) as stream:
            for name in self.part_digests:
                stream.write((self.directory / name).read_bytes())
            with zipfile.ZipFile(stream) as archive:
                archive.extractall(output_directory)
