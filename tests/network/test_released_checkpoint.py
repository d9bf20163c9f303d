import os

import cv2
import numpy as np
import PIL.Image
import pytest

torch = pytest.importorskip("torch")

from rasod_ros import Detector
from rasod_ros.errors import ModelError
from rasod_ros.network.checkpoint import Checkpoint
from rasod_ros.network.config import PRESETS
from rasod_ros.network.rasod import RaSod


@pytest.fixture(scope="module")
def released_detector(released_checkpoint_path):
    return Detector(released_checkpoint_path, backend="openvino", precision="fp32")


@pytest.fixture(scope="module")
def reference_images(reference_tensors):
    return reference_tensors["rgb"], reference_tensors["thermal"].reshape(352, 352)


def test_released_preset_has_published_parameter_count():
    with torch.device("meta"):
        network = RaSod(PRESETS["released"])
    assert sum(parameter.numel() for parameter in network.parameters()) == 46_724_361


def test_intermediate_tensors_match_reference_implementation(
    released_checkpoint_path, reference_images, reference_tensors
):
    network = Checkpoint.load(released_checkpoint_path).network
    rgb, thermal = (torch.from_numpy(np.atleast_3d(image)).float() for image in reference_images)
    with torch.no_grad():
        prediction = network(rgb.permute(2, 0, 1)[None], thermal.permute(2, 0, 1)[None])
    actual_tensors = {
        "logits": network.upsample_logits(prediction.logits, 352),
        "rgb_weight_0": prediction.rgb_weight,
        **{f"head_{name}": logits for name, logits in prediction.streams._asdict().items()},
    }
    for level_index, gates in zip((4, 3, 2, 1), prediction.gates, strict=True):
        for camera, logits in gates._asdict().items():
            actual_tensors[f"gate_{camera}_{level_index}"] = logits.sigmoid()
    for name, actual in actual_tensors.items():
        expected = reference_tensors[name]
        assert np.abs(actual.numpy().squeeze() - expected.squeeze()).max() < 1e-4, name


def test_openvino_logits_match_reference_implementation(
    released_detector, reference_images, reference_tensors
):
    saliency = released_detector(*reference_images).saliency.astype(float)
    logits = np.log(saliency / (1 - saliency))
    assert np.abs(logits - reference_tensors["logits"].squeeze()).max() < 1e-4


def test_preprocessing_matches_reference_implementation(released_detector, source_frame):
    false_color = cv2.applyColorMap(source_frame.thermal, cv2.COLORMAP_INFERNO)[..., ::-1].copy()
    inputs = released_detector(source_frame.rgb, false_color).inputs
    rgb = PIL.Image.fromarray(source_frame.rgb)
    thermal = PIL.Image.fromarray(false_color).convert("L")
    for actual, pillow_image in ((inputs.rgb, rgb), (inputs.thermal, thermal)):
        expected = np.asarray(pillow_image.resize((352, 352), PIL.Image.Resampling.BILINEAR))
        assert np.abs(actual.astype(int) - expected).max() <= 1


def test_uncalibrated_reliability_indicates_only_camera_presence(released_detector, source_frame):
    result = released_detector(np.zeros_like(source_frame.rgb), None)
    assert not result.calibrated
    assert (result.reliability.rgb, result.reliability.thermal) == (1, 0)
    assert np.allclose(result.uncertainty, 2 * np.minimum(result.saliency, 1 - result.saliency))


def test_loading_pickle_does_not_execute_code(tmp_path):
    marker_directory = tmp_path / "executed"

    class MkdirPayload:
        def __reduce__(self):
            return os.mkdir, (str(marker_directory),)

    torch.save({"weight": MkdirPayload()}, tmp_path / "model.pth")
    with pytest.raises(ModelError, match="not a plain state dict"):
        Checkpoint.load(tmp_path / "model.pth")
    assert not marker_directory.exists()


def test_error_for_unrelated_state_dict_names_unexpected_key(tmp_path):
    torch.save({"fc.weight": torch.zeros(2, 2)}, tmp_path / "other.pth")
    with pytest.raises(ModelError, match=r"unexpected key fc\.weight"):
        Checkpoint.load(tmp_path / "other.pth")
