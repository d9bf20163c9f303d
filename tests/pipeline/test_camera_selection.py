from rasod_ros import Detector
from rasod_ros.data.synthetic import SyntheticScene
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.pipeline.camera_selection import detect_with_single_camera


def test_only_thermal_is_used_if_rgb_is_unreliable():
    frame = SyntheticScene((160, 120))[0]
    result = detect_with_single_camera(
        Detector(),
        frame.rgb * 0,
        frame.thermal,
        CameraModels(),
        wiring_fault=None,
        min_reliability=0.5,
    )
    assert result.inputs.rgb is None and result.reliability.thermal > 0.5
