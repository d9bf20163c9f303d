import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file

from rasod_ros.errors import ModelError
from rasod_ros.network.checkpoint import Checkpoint
from rasod_ros.network.metadata import FORMAT_VERSION
from rasod_ros.utils.resources import get_resource_path

CHECKPOINT_PATH = get_resource_path("models/lite.safetensors")


@pytest.fixture(scope="module")
def checkpoint():
    return Checkpoint.load(CHECKPOINT_PATH)


def test_round_trip_preserves_weights_and_metadata(checkpoint, tmp_path):
    checkpoint.save(tmp_path / "copy.safetensors")
    loaded = Checkpoint.load(tmp_path / "copy.safetensors")
    assert loaded.info == checkpoint.info
    assert loaded.info.calibration is not None
    torch.testing.assert_close(loaded.network.state_dict(), checkpoint.network.state_dict())


@pytest.mark.parametrize(
    ("metadata_overrides", "expected_message"),
    [
        ({"format_version": str(FORMAT_VERSION + 1)}, f"version {FORMAT_VERSION + 1}; upgrade"),
        ({"preprocessing": "{"}, "invalid metadata"),
        ({"architecture": '{"backbone": "hf-hub:someone/model"}'}, "invalid metadata"),
        ({}, "does not match"),
    ],
)
def test_invalid_content_raises_model_error(
    checkpoint, tmp_path, metadata_overrides, expected_message
):
    path = tmp_path / "model.safetensors"
    save_file({"weight": torch.zeros(1)}, path, checkpoint.info.to_metadata() | metadata_overrides)
    with pytest.raises(ModelError, match=expected_message):
        Checkpoint.load(path)


def test_truncated_file_raises_model_error(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(CHECKPOINT_PATH.read_bytes()[:1_000_000])
    with pytest.raises(ModelError, match="is corrupt"):
        Checkpoint.load(path)
