import pytest


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("predict --out out --mask-topic /mask", "unrecognized arguments: --mask-topic"),
        ("export --out out.onnx --backend torch", "unrecognized arguments: --backend"),
        ("doctor --ros-args -p model:=x", "doctor does not accept --ros-args"),
        ("play --rate fast", "--rate: fast is not a number"),
        ("play --rate inf", "--rate: inf is not a finite number above 0"),
    ],
)
def test_invalid_option_is_usage_error(run_cli, capsys, arguments, expected_message):
    with pytest.raises(SystemExit, match="2"):
        run_cli(*arguments.split())
    assert expected_message in capsys.readouterr().err


def test_repeated_option_is_a_usage_error(run_cli, capsys):
    with pytest.raises(SystemExit):
        run_cli("predict", "frames", "--out", "out", "--input-size", 64, "--input-size", 128)
    assert "--input-size is repeated" in capsys.readouterr().err
