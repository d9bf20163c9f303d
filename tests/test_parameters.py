import msgspec
import pytest
import yaml

from rasod_ros.errors import SettingsError
from rasod_ros.parameters import (
    Parameters,
    format_ros_arguments,
    load_parameters,
    read_parameter_files,
)
from tests.helpers.paths import REPOSITORY_ROOT

CONFIG_DIRECTORY = REPOSITORY_ROOT / "config"


def write_parameter_file(directory, text):
    path = directory / "parameters.yaml"
    path.write_text(text)
    return path


def test_bundled_file_has_every_default_with_its_type():
    values = yaml.safe_load((CONFIG_DIRECTORY / "rasod.yaml").read_text())["/**"]["ros__parameters"]
    assert repr(values) == repr(msgspec.structs.asdict(Parameters()))


@pytest.mark.parametrize(
    "camera", ["boson", "infiray", "lepton", "lepton_radiometric", "optris", "seek"]
)
def test_camera_preset_is_valid_and_sets_only_parameters(camera, caplog):
    load_parameters(CONFIG_DIRECTORY / "cameras" / f"{camera}.yaml")
    assert not caplog.records


@pytest.mark.parametrize(
    "node_key", ["/**:", "rasod:", "/front/rasod:", "front:\n rasod:", "/front/**:", "/*/rasod:"]
)
def test_load_accepts_any_node_key_and_converts_int_to_float(tmp_path, node_key):
    text = f"{node_key}\n  ros__parameters:\n    max_rate: 30\n    use_sim_time: true"
    assert repr(load_parameters(write_parameter_file(tmp_path, text)).max_rate) == "30.0"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("rasod: {ros__parameters: {max_rte: 3}}", "did you mean 'max_rate'"),
        ("rasod: {ros__parameters: {sync: filters}}", "message_filters"),
        ("rasod: {ros__parameters: {input_size: 100}}", "input_size 100 .*multiple of 32"),
        ("rasod: {ros__parameters: {input_size: 32}}", "input_size 32 .*from 64 to 1024"),
        ("max_rate: 3", "no `ros__parameters`"),
        ("a/rasod: {ros__parameters: {x: 1}}\nb/rasod: {ros__parameters: {x: 1}}", "several nodes"),
        ("rasod_ros: {ros__parameters: {max_rate: 3}}", "`rasod_ros:` does not match the node"),
        ("/**: {ros__parameters: {max_age: 3}, max_rate: 3}", "line 1: no `ros__parameters`"),
        ("/**: {ros__parameters: {max_rate: 3, max_rate: 2.5}}", "ROS ignores after 3"),
        ("/**: {ros__parameters: {max_rate: &a 3, max_age: *a}}", "alias"),
    ],
)
def test_invalid_file_error_names_path_and_cause(tmp_path, text, expected_message):
    with pytest.raises(SettingsError, match=f"parameters.yaml.*{expected_message}"):
        load_parameters(write_parameter_file(tmp_path, text))


def test_ros_arguments_preserve_values_and_types_in_yaml():
    parameters = Parameters(model="1.0", alignment="a: b #é.yaml", thermal_offset=-5e-5)
    arguments = format_ros_arguments(parameters)
    assert arguments[0] == "--ros-args"
    assert set(arguments[1::2]) == {"-p"}
    assignments = (argument.split(":=") for argument in arguments[2::2])
    actual = {name: yaml.safe_load(text) for name, text in assignments}
    assert repr(actual) == repr(msgspec.structs.asdict(parameters))


def test_ignored_heading_and_foreign_name_are_logged(tmp_path, caplog):
    text = "/**: {ros__parameters: {robot: a}}\nrasod_ros: {ros__parameters: {max_rate: 3}}"
    assert load_parameters(write_parameter_file(tmp_path, text)) == Parameters()
    assert "`rasod_ros:` does not match" in caplog.text and "'robot' is not a" in caplog.text


def test_files_yield_the_same_values_as_in_rclpy(tmp_path, ros_session):
    import rclpy

    scalars = ["010", "0x10", "08", "1_000", "1e3", "1.", ".inf", "y", "Off", "tRUE", "'3'", "~"]
    headings = ["/**", "/front/rasod", "/**", "rasod", "/*/rasod", "/*", "front/**", "/rear/**"]
    lines = [f"/**: {{ros__parameters: {{s{i}: {text}}}}}" for i, text in enumerate(scalars)]
    lines += [
        f"{heading}: {{ros__parameters: {{a: {i}, h{i}: {{b: 1}}}}}}"
        for i, heading in enumerate(headings)
    ]
    paths = [write_parameter_file(tmp_path, "\n".join(lines)), tmp_path / "second.yaml"]
    paths[1].write_text("/**: {ros__parameters: {a: 99, s0: 9}}")
    arguments = [
        "--ros-args",
        *(argument for path in paths for argument in ("--params-file", str(path))),
    ]
    node = rclpy.create_node("rasod", namespace="front", cli_args=arguments)
    expected = {name: override.value for name, override in node._parameter_overrides.items()}
    node.destroy_node()
    actual = read_parameter_files(paths, "/front/rasod")
    # Humble matches no wildcard except `/**`.
    if "h4.b" in expected:
        assert repr(sorted(actual.items())) == repr(sorted(expected.items()))
    assert all(repr(actual[f"s{i}"]) == repr(expected[f"s{i}"]) for i in range(len(scalars)))
