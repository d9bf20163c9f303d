import pytest

from rasod_ros import Detector
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.model_loader import load_model
from tests.helpers.images import compute_mean_absolute_error


def test_dataset_calibrates_a_model_for_int8(run_cli, dataset_directory, scene, tmp_path):
    path = tmp_path / "calibrated.onnx"
    process = run_cli("export", dataset_directory, "--input-size", 96, "--out", path)
    assert process.returncode == 0, process.stderr
    assert load_model(path).metadata["ranges"] != load_model().metadata["ranges"]
    int8_detector = Detector(path, "openvino", "int8")
    assert int8_detector.preprocessing.size == 96
    frame = scene[100]
    actual = int8_detector(frame.rgb, frame.thermal).saliency
    expected = Detector(None, "openvino", "fp32", 96)(frame.rgb, frame.thermal).saliency
    assert 0 < compute_mean_absolute_error(actual, expected) < 0.015


def test_checkpoint_stores_the_requested_input_size(run_cli, tmp_path):
    pytest.importorskip("torch")
    path = tmp_path / "small.safetensors"
    assert run_cli("export", "--input-size", 128, "--out", path).returncode == 0
    assert ModelFile(path).checkpoint.info.preprocessing.size == 128


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--out", "model.trt"], "must end in .onnx"),
        (["--out", "existing.onnx"], "add --overwrite"),
        (["--out", "model.onnx", "--builder", "torch-tensorrt"], "--builder"),
        (["--out", "model.safetensors", "--precision", "int8"], "int8 calibration"),
        (["--out", "model.engine", "frames"], "add --precision int8"),
        (["--out", "model.engine", "--precision", "bf16"], "does not support precision bf16"),
        (["--out", "model.onnx", "frames"], "frames does not exist"),
    ],
)
def test_invalid_arguments_are_reported_and_write_nothing(
    run_cli, tmp_path, monkeypatch, arguments, expected_message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing.onnx").write_text("original")
    process = run_cli("export", *arguments)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_onnx_stores_a_reference_for_the_requested_input_size(run_cli, tmp_path):
    assert run_cli("export", "--out", tmp_path / "small.onnx", "--input-size", 64).returncode == 0
    assert load_model(tmp_path / "small.onnx").get_reference(64) is not None
    info, native_info = load_model(tmp_path / "small.onnx").info, load_model().info
    assert info.calibration is None
    assert info.with_input_size(native_info.preprocessing.size) == native_info


def test_unreadable_calibration_frame_is_reported(run_cli, dataset_directory, tmp_path):
    corrupt_path, output_path = next((dataset_directory / "RGB").iterdir()), tmp_path / "robot.onnx"
    corrupt_path.write_bytes(b"not an image")
    process = run_cli("export", dataset_directory, "--out", output_path, "--input-size", 64)
    assert process.returncode == 1 and corrupt_path.stem in process.stderr
    assert output_path.exists()
