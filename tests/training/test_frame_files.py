"""Training, the Python API and the node apply one parameter file to thermal images alike."""

import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.data.dataset import DatasetLayout
from rasod_ros.data.factory import open_source
from rasod_ros.data.images import read_image
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import load_parameters

pytest.importorskip("torch")

from rasod_ros.training.dataset import DatasetSplit
from rasod_ros.training.recipe import load_recipe
from rasod_ros.training.samples import read_frame_images


def test_palette_crop_and_alignment_match_the_node(dataset_directory, tmp_path):
    (tmp_path / "rig.yaml").write_text("homography: [[0.8, 0, 40], [0, 0.8, 20], [0, 0, 1]]")
    (path := tmp_path / "parameters.yaml").write_text(
        "/**: {ros__parameters: {thermal_palette: black_hot, thermal_crop_top: 20, "
        f"check_alignment: false, input_size: 64, alignment: {tmp_path / 'rig.yaml'}}}}}"
    )
    parameters = load_parameters(path)
    frame = next(iter(OfflineRunner(open_source(dataset_directory), DetectorPool(parameters))))
    expected = frame.output.result.inputs.thermal

    paths = DatasetLayout.from_root(dataset_directory).list_frames()[0]
    detector = Detector.from_parameters(parameters)
    result = detector(read_image(paths.rgb), read_image(paths.thermal))
    assert np.array_equal(result.inputs.thermal, expected)

    recipe = load_recipe("finetune", data=[str(dataset_directory)], params_file=str(path))
    images = read_frame_images(DatasetSplit.from_settings(recipe.data[0]).training_frames[0])
    actual = detector.preprocessing.resize_image(images.thermal)
    assert np.abs(actual.astype(int) - expected).mean() < 1.5
