"""The disk cache for exported models, compiled models, TensorRT engines and evaluation results.

A key is a digest of an entry's inputs and of the source code that produces it, so a change to
either invalidates the entry.
"""

import contextlib
import functools
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rasod_ros.errors import BackendError
from rasod_ros.utils.files import atomic_write
from rasod_ros.utils.resources import PACKAGE_DIRECTORY

logger = logging.getLogger(__name__)

ArtifactT = TypeVar("ArtifactT")

# Above this total size, the least recently used entries are evicted.
MAX_CACHE_BYTES = 4 * 2**30
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def compute_cache_key(*key_parts: object, source_paths: Sequence[str]) -> str:
    """Return a SHA-256 hex digest that identifies a computation.

    Args:
        key_parts: Every input of the computation. Each is hashed by its `repr`.
        source_paths: The modules or subpackages that implement it, relative to the package
            directory, such as "network", or "." for all. Their content is hashed once per process.

    Raises:
        FileNotFoundError: One of `source_paths` does not exist.
    """
    source_digests = [_hash_source_files(PACKAGE_DIRECTORY / path) for path in source_paths]
    return hashlib.sha256(repr((key_parts, source_digests)).encode()).hexdigest()


class CacheEntry:
    """One checksummed file under `$XDG_CACHE_HOME/rasod_ros`.

    `category` prefixes the file name. `key_parts` and `source_paths` are as for
    `compute_cache_key`.
    """

    def __init__(self, category: str, *key_parts: object, source_paths: Sequence[str]) -> None:
        self._key = compute_cache_key(category, *key_parts, source_paths=source_paths)
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.path = cache_home / "rasod_ros" / f"{category}-{self._key[:32]}"

    def read(self) -> bytes | None:
        """Return the content, or None if the file is missing, corrupt or has another key."""
        try:
            with self.path.open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(self.path)
        return content if checksum == self._compute_checksum(content) else None

    def write(self, content: bytes, *, private: bool = False) -> None:
        """Store `content` atomically and evict old entries. An I/O error only logs a warning.

        With `private`, only the current user can read the entry.
        """
        try:
            with atomic_write(self.path, private=private) as temporary_path:
                temporary_path.write_bytes(self._compute_checksum(content) + content)
        except OSError as error:
            logger.warning(
                "cannot write to the cache directory %s (%s), so entries are rebuilt at each "
                "start; set XDG_CACHE_HOME to a writable directory",
                self.path.parent,
                error.strerror,
            )
        # Another process may be evicting the same files.
        with contextlib.suppress(OSError):
            _evict_least_recently_used(self.path.parent)

    def read_or_create(self, create_content: Callable[[], bytes]) -> bytes:
        """Return the cached content. On a miss, call `create_content` and store its result."""
        content = self.read()
        if content is None:
            content = create_content()
            self.write(content)
        return content

    def restore_or_build(
        self, restore: Callable[[bytes], ArtifactT], build: Callable[[], tuple[ArtifactT, bytes]]
    ) -> ArtifactT:
        """Deserialize the cached artifact, or build and store it.

        Args:
            restore: Deserializes the content. If it raises `BackendError`, as after a driver
                upgrade, the artifact is rebuilt.
            build: Returns a new artifact and its serialized content.
        """
        if (content := self.read()) is not None:
            try:
                return restore(content)
            except BackendError as error:
                logger.warning("rebuilding the invalid cache entry %s: %s", self.path.name, error)
        artifact, content = build()
        self.write(content)
        return artifact

    def _compute_checksum(self, content: bytes) -> bytes:
        digest = hashlib.sha256(self._key.encode())
        digest.update(content)
        return digest.digest()


@functools.cache
def _hash_source_files(path: Path) -> str:
    source_files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, source_files))).hexdigest()


def _evict_least_recently_used(directory: Path) -> None:
    entries = [(path.stat(), path) for path in directory.glob(f"[!.]*-{'[0-9a-f]' * 32}")]
    total_bytes = 0
    for file_stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total_bytes += file_stat.st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
