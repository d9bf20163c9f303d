"""Reading and writing the `metadata_props` of a serialized ONNX model."""

from collections.abc import Mapping

import onnx
from google.protobuf.message import DecodeError


def read_onnx_metadata(serialized_graph: bytes) -> dict[str, str] | None:
    """Return the metadata of `serialized_graph`, or None if it is not a valid ONNX model."""
    try:
        model = onnx.load_from_string(serialized_graph)
    except DecodeError:
        return None
    return _get_metadata(model) if model.graph.node else None


def update_onnx_metadata(serialized_graph: bytes, updates: Mapping[str, str]) -> bytes:
    """Return a copy of `serialized_graph` with the entries of `updates` added or replaced."""
    model = onnx.load_from_string(serialized_graph)
    onnx.helper.set_model_props(model, {**_get_metadata(model), **updates})
    return model.SerializeToString()


def _get_metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}
