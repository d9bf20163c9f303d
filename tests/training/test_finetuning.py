"""`rasod train finetune`, from a bag to the exported model."""

import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("accelerate")

from safetensors.torch import load_file

from rasod_ros.imaging.homography import make_translation_matrix
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.training.dataset import EpochDataset, WeightedDatasetMixture
from rasod_ros.training.recipe import load_recipe
from tests.helpers.bags import make_scene_messages, write_bag
from tests.helpers.cameras import render_random_scene, render_thermal_view
from tests.helpers.images import write_image

OVERRIDES = ("preprocessing.size=64", "batch=2", "epoch_size=4", "epochs=1", "teacher=lite")


def test_bag_becomes_a_scored_int8_model_that_retains_the_initial_weights(run_cli, tmp_path):
    bag_path, directory = write_bag(tmp_path / "run", make_scene_messages(4)), tmp_path / "out"
    options = [part for override in OVERRIDES for part in ("--set", override)]
    process = run_cli("train", "finetune", "--data", bag_path, "--out", directory, *options)
    assert process.returncode == 0, process.stderr
    score_row = process.stdout.splitlines()[-3]
    *_, label, frame_count, initial_score, final_score, int8_score = score_row.split()
    assert (label, frame_count) == ("model-labelled", "1")
    # The starting model drafted the masks.
    assert float(initial_score) > max(float(final_score), 0.8)
    assert float(int8_score) == pytest.approx(float(final_score), abs=0.1)
    assert load_model(directory / "model.onnx").has_int8_ranges

    initial_weights = ModelFile("lite").checkpoint.network.state_dict()
    trained_weights = torch.load(directory / "state.pt", weights_only=True)["average"]
    assert any(
        not torch.equal(trained_weights[key], initial_weights[key]) for key in initial_weights
    )
    for key, value in load_file(directory / "best.safetensors").items():
        expected = (
            initial_weights[key]
            if "running" in key
            else (initial_weights[key] + trained_weights[key]) / 2
        )
        assert torch.allclose(value.float(), expected.float(), rtol=1e-5, atol=1e-7), key


def test_misaligned_dataset_is_rejected(run_cli, tmp_path):
    directory, homography = tmp_path / "set", make_translation_matrix(25, 10)
    for index in range(5):
        rgb, thermal = render_random_scene(index)
        thermal = render_thermal_view(thermal, homography, (320, 240))
        for name, image in (("RGB", rgb), ("T", thermal)):
            write_image(directory / name / f"{index}.png", image)
    process = run_cli("train", "finetune", "--data", directory, "--out", tmp_path / "out")
    assert "27 px off RGB" in process.stderr
    assert not (tmp_path / "out").exists()


def test_camera_that_raised_an_alarm_is_not_labeled_healthy(dataset_directory):
    fields = {"model": "", "mask_sha256": "", "source": "", "unreliable_cameras": ["rgb"]}
    fields |= {"time": 0, "uncertainty": 0, "disagreement": 0}
    lines = [json.dumps({"stem": path.stem, **fields}) for path in dataset_directory.glob("GT/*")]
    (dataset_directory / "drafts.jsonl").write_text("\n".join(lines))
    recipe = load_recipe("finetune", data=[str(dataset_directory)], overrides=OVERRIDES)
    severity = EpochDataset(WeightedDatasetMixture(recipe), 0, 2)[0].severity
    assert np.isnan(severity[0]).all()
    assert not np.isnan(severity[1]).all()
