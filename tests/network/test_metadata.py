from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.config import PRESETS
from rasod_ros.network.metadata import GateLevels, ModelInfo, ReliabilityCalibration


def test_calibration_is_selected_by_input_size_after_round_trip():
    native, other = (
        ReliabilityCalibration(GateLevels(healthy, 0.9), GateLevels(healthy, 0.8))
        for healthy in (0.1, 0.2)
    )
    info = ModelInfo(PRESETS["lite"], Preprocessing(size=192), native, {128: other})
    loaded = ModelInfo.from_metadata(info.to_metadata(), origin="test")
    assert [loaded.get_calibration(size) for size in (192, 128, 96)] == [native, other, None]
    resized = loaded.with_input_size(96)
    assert (resized.calibration, resized.calibrated_sizes) == (None, [128, 192])
    assert resized.describe_missing_calibration().endswith("input_size 96, only at 128, 192")
    assert resized.with_input_size(128).calibration == other
    assert resized.with_input_size(192) == info
