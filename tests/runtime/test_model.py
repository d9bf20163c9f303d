import importlib.util

import onnx
import pytest

from rasod_ros import Detector
from rasod_ros.errors import BackendError, MissingExtraError, ModelError
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.runtime.onnx_metadata import read_onnx_metadata
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.images import compute_mean_absolute_error

ONNX_PATH = get_resource_path("models/lite.onnx")
CHECKPOINT_PATH = get_resource_path("models/lite.safetensors")


def test_bundled_onnx_matches_bundled_checkpoint(source_frame):
    pytest.importorskip("torch")
    onnx_detector = Detector(ONNX_PATH, "openvino", "fp32")
    torch_detector = Detector(CHECKPOINT_PATH, "torch", "fp32")
    assert onnx_detector.info == torch_detector.info
    actual = onnx_detector(source_frame.rgb, source_frame.thermal)
    expected = torch_detector(source_frame.rgb, source_frame.thermal)
    for name in ("saliency", "uncertainty", "rgb_uncertainty", "modality_weight"):
        assert compute_mean_absolute_error(getattr(actual, name), getattr(expected, name)) < 1e-4
    assert actual.reliability.thermal == pytest.approx(expected.reliability.thermal, abs=1e-3)


def test_bundled_onnx_stores_a_reference_and_int8_ranges():
    model = load_model()
    assert model.get_reference(model.info.preprocessing.size) is not None
    assert model.int8_ranges


def test_with_metadata_returns_a_consistent_copy():
    original = load_model()
    updated = original.with_metadata(note="updated")
    assert "note" not in original.metadata
    assert updated.metadata == {**original.metadata, "note": '"updated"'}
    assert read_onnx_metadata(updated.graph) == updated.metadata


def test_missing_file_raises_model_error(tmp_path):
    with pytest.raises(ModelError, match=r"no model file at .*missing\.onnx"):
        Detector(tmp_path / "missing.onnx")


@pytest.mark.parametrize("source_path", [ONNX_PATH, CHECKPOINT_PATH], ids=lambda path: path.suffix)
@pytest.mark.parametrize("byte_count", [0, 40, 1_000_000])
def test_truncated_file_raises_model_error(tmp_path, source_path, byte_count):
    if source_path == CHECKPOINT_PATH:
        pytest.importorskip("torch")
    path = tmp_path / source_path.name
    path.write_bytes(source_path.read_bytes()[:byte_count])
    with pytest.raises(ModelError, match=f"{source_path.name} is corrupt"):
        Detector(path)


def test_onnx_without_metadata_is_rejected(tmp_path):
    model = onnx.load(ONNX_PATH)
    model.ClearField("metadata_props")
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(ModelError, match="rasod export"):
        Detector(tmp_path / "other.onnx")


def test_torch_backend_rejects_an_exported_model():
    with pytest.raises(BackendError, match="PyTorch needs a checkpoint"):
        Detector(ONNX_PATH, "torch")


def test_checkpoint_needs_torch_only_on_cache_miss(empty_cache_directory, monkeypatch):
    pytest.importorskip("torch")
    find_spec = importlib.util.find_spec

    def load_without_torch():
        with monkeypatch.context() as patch:
            patch.setattr(
                importlib.util,
                "find_spec",
                lambda name: None if name == "torch" else find_spec(name),
            )
            return load_model(CHECKPOINT_PATH)

    with pytest.raises(MissingExtraError, match=r"once.*needs torch.*pip install"):
        load_without_torch()
    expected = load_model(CHECKPOINT_PATH)
    assert load_without_torch().graph_digest == expected.graph_digest
