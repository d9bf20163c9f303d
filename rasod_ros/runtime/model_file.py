"""A model's file on disk, read lazily."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rasod_ros.errors import BackendError, ModelError, require_modules
from rasod_ros.utils.resources import get_resource_path

if TYPE_CHECKING:
    from rasod_ros.network.checkpoint import Checkpoint

PathLike = str | os.PathLike[str]

DEFAULT_MODEL_NAME = "lite"
# Protocol Buffers, and so ONNX, cannot represent a larger model.
_MAX_MODEL_MEBIBYTES = 2048


class ModelFile:
    """A checkpoint (.safetensors, or the authors' .pth) or an exported model (.onnx, .engine).

    `path` can also be `lite` or empty, for the bundled model. Raises `ModelError` if
    the file does not exist or exceeds 2 GiB.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        path = os.fspath(path or DEFAULT_MODEL_NAME)
        self.is_bundled = path == DEFAULT_MODEL_NAME
        self.path = (
            get_resource_path(f"models/{path}.onnx") if self.is_bundled else Path(path).expanduser()
        )
        if not self.path.is_file():
            fix_hint = "set `model` to a file or to lite, or leave it empty"
            if self.is_bundled:
                fix_hint = "reinstall rasod_ros"
            raise ModelError(f"there is no model file at {self.path}; {fix_hint}")
        if self.path.stat().st_size > _MAX_MODEL_MEBIBYTES * 2**20:
            raise ModelError(
                f"{self.path} exceeds the limit of {_MAX_MODEL_MEBIBYTES} MiB for a model; "
                "correct `model`"
            )
        self.is_engine = self.path.suffix.lower() == ".engine"
        self.is_onnx = self.path.suffix.lower() == ".onnx"

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file, in hexadecimal."""
        digest = hashlib.sha256()
        with self.path.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
        return digest.hexdigest()

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        """The PyTorch network and its metadata. The bundled model's is beside its .onnx file.

        Raises `BackendError` for an exported model, `MissingExtraError` without torch, and
        `ModelError` if the file is corrupt.
        """
        if not self.is_bundled and (self.is_onnx or self.is_engine):
            raise BackendError(
                f"{self.path} is an exported model, but PyTorch needs a checkpoint; "
                "set `model` to the .safetensors file"
            )
        path = self.path.with_suffix(".safetensors") if self.is_bundled else self.path
        require_modules("torch", "timm", extra="torch", purpose=f"loading {path.name}")
        from rasod_ros.network.checkpoint import Checkpoint

        return Checkpoint.load(path)

    def read_bytes(self) -> bytes:
        """Return the content of the file. Raises `ModelError` if it is unreadable."""
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {self.path}: {error.strerror}") from None


def get_engine_metadata_path(engine_path: Path) -> Path:
    """Return the JSON sidecar of `engine_path`, which itself stays a plain TensorRT engine."""
    return engine_path.with_name(f"{engine_path.name}.json")
