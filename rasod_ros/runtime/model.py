"""An exported model in memory: an ONNX graph or a TensorRT engine, with its metadata."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import msgspec
import numpy as np

from rasod_ros.errors import BackendError, ModelError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.metadata import ModelInfo, encode_metadata
from rasod_ros.parameters import check_input_size
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.reference import ReferenceOutput

if TYPE_CHECKING:
    from rasod_ros.runtime.onnx_passes.int8 import ActivationRanges

T = TypeVar("T")


@dataclass(frozen=True)
class Model:
    """An immutable exported model, as `load_model` returns it.

    An accessor that decodes metadata raises `ModelError` if the metadata is corrupt.
    """

    file: ModelFile
    content: bytes = field(repr=False)
    """The serialized engine if `file.is_engine`, and otherwise the serialized ONNX graph."""
    metadata: Mapping[str, str] = field(repr=False)
    """Each value is a JSON document."""

    @property
    def graph(self) -> bytes:
        """The serialized ONNX graph. Raises `BackendError` if the model is an engine."""
        if self.file.is_engine:
            raise BackendError(
                f"{self.file.path} runs only with TensorRT on an NVIDIA GPU; "
                "set `model` to the .onnx file"
            )
        return self.content

    @cached_property
    def graph_digest(self) -> str:
        """The SHA-256 of `graph`, metadata included, in hexadecimal."""
        return hashlib.sha256(self.graph).hexdigest()

    @cached_property
    def info(self) -> ModelInfo:
        """The architecture, preprocessing and reliability calibration."""
        return ModelInfo.from_metadata(self.metadata, origin=self.file.path)

    @property
    def engine_precision(self) -> str:
        """The precision that an engine was built with."""
        return self._decode_metadata("precision", str) or "fp16"

    @property
    def has_int8_ranges(self) -> bool:
        """Whether the model has been calibrated for int8."""
        return "ranges" in self.metadata

    @property
    def int8_ranges(self) -> "ActivationRanges":
        """The calibrated activation ranges. Raises `BackendError` if the model has none."""
        encoded_ranges = self._decode_metadata("ranges", dict[str, bytes])
        if encoded_ranges is None:
            raise BackendError(
                f"precision is int8, but {self.file.path.name} is not calibrated for int8; use the "
                "output of `rasod export YOUR_BAG_OR_DIRECTORY --model ... --out int8.onnx`"
            )
        return {
            name: np.frombuffer(data, "<f4").reshape(3, -1) for name, data in encoded_ranges.items()
        }

    def get_ranges(self, precision: str) -> "ActivationRanges":
        """Return the ranges that the passes need at `precision`: none unless it is int8."""
        return self.int8_ranges if precision == "int8" else {}

    def get_reference(self, input_size: int) -> ReferenceOutput | None:
        """Return the stored reference output, or None unless it was recorded at `input_size`."""
        reference = self._decode_metadata("reference", ReferenceOutput)
        return reference if reference and reference.size == input_size else None

    def get_preprocessing(self, input_size: int | None) -> Preprocessing:
        """Return the preprocessing at `input_size`; see `resolve_model_info`."""
        return resolve_model_info(self.info, input_size).preprocessing

    def with_int8_ranges(self, ranges: "ActivationRanges") -> "Model":
        """Return a copy of the model that stores `ranges` as its int8 calibration."""
        return self.with_metadata(
            ranges={name: values.astype("<f4").tobytes() for name, values in ranges.items()}
        )

    def with_metadata(self, **values: object) -> "Model":
        """Return a copy of the model with `values`, as JSON, in its graph's metadata."""
        from rasod_ros.runtime.onnx_metadata import update_onnx_metadata

        updates = encode_metadata(values)
        graph = update_onnx_metadata(self.graph, updates)
        return Model(self.file, graph, {**self.metadata, **updates})

    def _decode_metadata(self, key: str, value_type: type[T]) -> T | None:
        if key not in self.metadata:
            return None
        try:
            return msgspec.json.decode(self.metadata[key], type=value_type)
        except msgspec.DecodeError as error:
            raise ModelError(
                f"{self.file.path} has corrupt metadata under {key!r} ({error}); copy it again"
            ) from None


def resolve_model_info(info: ModelInfo, input_size: int | None) -> ModelInfo:
    """Return `info` as it applies at `input_size` pixels; 0 or None keeps the native size.

    Raises `SettingsError` if `input_size` is invalid.
    """
    if not input_size:
        return info
    check_input_size(input_size)
    return info.with_input_size(input_size)
