import numpy as np
import pytest

torch = pytest.importorskip("torch")

from rasod_ros import Detector
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.training.dataset import DatasetSplit
from rasod_ros.training.initialization import load_named_network
from rasod_ros.training.recipe import DatasetSettings
from rasod_ros.training.reliability_calibration import calibrate_model, select_calibration_frames
from rasod_ros.training.samples import read_frame_images


@pytest.fixture
def calibration_frames(datasets_directory):
    split = DatasetSplit.from_settings(DatasetSettings(str(datasets_directory / "pairs")))
    return select_calibration_frames([split])


def calibrate_network(network, frames, input_sizes=()):
    info = ModelInfo(network.architecture, Preprocessing(128))
    return calibrate_model(network, info, frames, input_sizes)


def test_gate_levels_are_measured_at_each_input_size(calibration_frames):
    info = calibrate_network(load_named_network("lite"), calibration_frames, [96])
    assert list(info.other_calibrations) == [96]
    assert info.calibration != info.other_calibrations[96]
    detector = Detector("lite", precision="fp32", input_size=128)
    gates = [detector(*read_frame_images(paths)[:2]).mean_gates for paths in calibration_frames]
    calibration = info.calibration
    actual = [calibration.rgb.healthy, calibration.thermal.healthy]
    assert actual == pytest.approx(np.median(gates, 0), abs=0.005)
    assert min(calibration.rgb.failed, calibration.thermal.failed) > max(actual)


def test_constant_gates_or_too_few_frames_produce_no_calibration(calibration_frames):
    network = load_named_network("lite")
    assert calibrate_network(network, calibration_frames[:19]).calibration is None
    torch.nn.init.zeros_(network.decoder.levels[0].exchange.predictor.weight)
    assert calibrate_network(network, calibration_frames).calibration is None
