"""`rasod calibrate`."""

import msgspec
import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.data.degradations import apply_noise
from rasod_ros.network.metadata import GateLevels
from rasod_ros.runtime.model_loader import load_model
from tests.helpers.bags import SCENE, make_scene_messages, write_bag
from tests.helpers.images import write_image


def test_false_alarms_end_and_faults_are_still_detected(run_cli, tmp_path):
    model, frame = load_model("lite"), SCENE[11]
    alarm_levels = GateLevels(healthy=-0.5, failed=0.0)
    calibration = msgspec.structs.replace(model.info.calibration, rgb=alarm_levels)
    input_path, output_path = tmp_path / "old.onnx", tmp_path / "new.onnx"
    input_path.write_bytes(model.with_metadata(calibration=calibration).graph)
    bag_path = write_bag(tmp_path / "run", make_scene_messages(21))
    arguments = ("--model", input_path, "--thermal-topic", "none", "--out", output_path)
    process = run_cli("calibrate", bag_path, *arguments)
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines()[2].split()[:4] == ["rgb", "21", "1.00", "0.00"]

    detector = Detector(output_path)
    noisy_rgb = apply_noise(frame.rgb, np.random.default_rng(0))
    assert detector(frame.rgb, None).reliability.rgb > 0.8
    assert detector(noisy_rgb, None).reliability.rgb < 0.5
    assert msgspec.structs.replace(detector.info.calibration, rgb=alarm_levels) == calibration


@pytest.mark.parametrize(
    ("frame_count", "expected_message"), [(3, "record at least 20"), (20, "cannot separate")]
)
def test_short_or_unhealthy_recording_is_rejected(run_cli, tmp_path, frame_count, expected_message):
    rng = np.random.default_rng(0)
    for index in range(frame_count):
        write_image(
            tmp_path / "set/RGB" / f"{index}.png", rng.integers(0, 9, (48, 64, 3), np.uint8)
        )
    process = run_cli("calibrate", tmp_path / "set", "--out", tmp_path / "new.onnx")
    assert expected_message in process.stderr
    assert not (tmp_path / "new.onnx").exists()
