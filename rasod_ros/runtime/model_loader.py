"""Loading a model file of any format as a `Model`, without torch or onnx on a cache hit."""

import hashlib
import logging
from functools import partial

import msgspec

from rasod_ros.errors import ModelError, require_modules
from rasod_ros.network.metadata import encode_metadata
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.model_file import ModelFile, PathLike, get_engine_metadata_path
from rasod_ros.utils.cache import CacheEntry

logger = logging.getLogger(__name__)

_METADATA_SOURCE_PATHS = ("runtime/onnx_metadata.py",)
_EXPORT_SOURCE_PATHS = (
    "network",
    "runtime/eager.py",
    "runtime/model_loader.py",
    "runtime/reference.py",
)


def load_model(source: ModelFile | PathLike | None = None) -> Model:
    """Load `source`, or the bundled model. A checkpoint is exported to ONNX once, and cached.

    Raises `ModelError` if a file is missing or corrupt, and `MissingExtraError` if a checkpoint has
    to be exported and torch is not installed.
    """
    model_file = source if isinstance(source, ModelFile) else ModelFile(source)
    if model_file.is_engine:
        return Model(model_file, model_file.read_bytes(), _read_engine_metadata(model_file))
    if model_file.is_onnx:
        graph = model_file.read_bytes()
    else:
        entry = CacheEntry("onnx", model_file.digest, source_paths=_EXPORT_SOURCE_PATHS)
        graph = entry.read_or_create(partial(_export_checkpoint_graph, model_file))
    graph_digest = hashlib.sha256(graph).hexdigest()
    entry = CacheEntry("metadata", graph_digest, source_paths=_METADATA_SOURCE_PATHS)
    metadata_json = entry.read_or_create(partial(_extract_metadata_json, model_file, graph))
    return Model(model_file, graph, msgspec.json.decode(metadata_json, type=dict[str, str]))


def _read_engine_metadata(model_file: ModelFile) -> dict[str, str]:
    path = get_engine_metadata_path(model_file.path)
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        raise ModelError(f"{path} is missing or corrupt; copy it with the engine") from None


def _extract_metadata_json(model_file: ModelFile, graph: bytes) -> bytes:
    from rasod_ros.runtime.onnx_metadata import read_onnx_metadata

    metadata = read_onnx_metadata(graph)
    if metadata is None:
        raise ModelError(f"{model_file.path} is corrupt or not ONNX; export it again")
    return msgspec.json.encode(metadata)


def _export_checkpoint_graph(model_file: ModelFile) -> bytes:
    file_name = model_file.path.name
    purpose = f"converting {file_name}, once (or use `rasod export` on another machine),"
    require_modules("torch", "timm", extra="torch", purpose=purpose)
    from rasod_ros.network.export import export_onnx
    from rasod_ros.network.optimization.passes import fuse_network
    from rasod_ros.runtime.eager import compute_eager_reference
    from rasod_ros.runtime.onnx_metadata import update_onnx_metadata

    network, info = model_file.checkpoint.network, model_file.checkpoint.info
    logger.info("exporting %s to ONNX; later starts use the cache", file_name)
    reference = compute_eager_reference(network, info.preprocessing.size)
    graph = export_onnx(fuse_network(network), info)
    return update_onnx_metadata(graph, encode_metadata({"reference": reference}))
