import pytest

from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.runtime.int8_calibration import calibrate_int8
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.utils.resources import get_resource_path


def export_calibrated_model(checkpoint_path, frames, output_path):
    model = load_model(checkpoint_path)
    preprocessing = model.info.preprocessing
    resize_image = preprocessing.resize_image
    inputs = [
        NetworkInput(resize_image(frame.rgb), resize_image(frame.thermal)) for frame in frames
    ]
    output_path.write_bytes(calibrate_int8(model, preprocessing.size, inputs).graph)
    return load_model(output_path)


@pytest.fixture(scope="session")
def lite_model(scene, tmp_path_factory):
    """A fresh export of the bundled checkpoint, calibrated for int8."""
    pytest.importorskip("torch")
    return export_calibrated_model(
        get_resource_path("models/lite.safetensors"),
        [scene[index] for index in (0, 100, 200, 300)],
        tmp_path_factory.mktemp("lite") / "lite.onnx",
    )


@pytest.fixture(scope="session")
def released_checkpoint_file(tmp_path_factory):
    """The authors' architecture with seeded weights, at an input size of 64."""
    pytest.importorskip("torch")
    from rasod_ros.imaging.resizing import Preprocessing
    from rasod_ros.network.checkpoint import Checkpoint
    from rasod_ros.network.config import PRESETS
    from rasod_ros.network.metadata import ModelInfo
    from rasod_ros.network.seeded import make_seeded_network

    info = ModelInfo(PRESETS["released"], Preprocessing(64, "pillow"))
    path = tmp_path_factory.mktemp("released") / "released.safetensors"
    Checkpoint(make_seeded_network(info.architecture), info).save(path)
    return ModelFile(path)


@pytest.fixture(scope="session")
def released_model(released_checkpoint_file, source_frame):
    path = released_checkpoint_file.path
    return export_calibrated_model(path, [source_frame], path.with_suffix(".onnx"))


@pytest.fixture(params=["lite_model", "released_model"])
def calibrated_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def empty_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/rasod_ros"
