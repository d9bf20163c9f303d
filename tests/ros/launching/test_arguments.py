"""The parts of the launch files that can be tested without ROS's `launch` package."""

import ast
import subprocess
import sys

import msgspec
import pytest

from rasod_ros.errors import SettingsError
from rasod_ros.parameters import PARAMETER_SPECS, Parameters
from rasod_ros.ros.launching.arguments import (
    collect_parameter_overrides,
    describe_misspellings,
    describe_parameters,
    list_parameter_files,
)
from tests.helpers.paths import REPOSITORY_ROOT

ROS_PACKAGES = {"ament_index_python", "launch", "launch_ros"}
# Runs without site-packages, with PyYAML as the only third-party package.
IMPORT_CODE = """
import importlib, sys
sys.path[:0] = sys.argv[1:3]
for module in sys.argv[3:]:
    importlib.import_module(module)
from rasod_ros.dds import get_profile_environment
from rasod_ros.ros.launching.arguments import collect_parameter_overrides, describe_parameters
assert get_profile_environment({}) and describe_parameters()
assert collect_parameter_overrides({"camera": "boson"})
"""


def list_imported_modules(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom)} | {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }


def test_launch_files_need_only_the_standard_library_pyyaml_and_ros(tmp_path):
    events_path = REPOSITORY_ROOT / "rasod_ros/ros/launching/events.py"
    modules = {
        module
        for path in (*REPOSITORY_ROOT.glob("launch/*.py"), events_path)
        for module in list_imported_modules(path)
        if module.partition(".")[0] not in ROS_PACKAGES
    }
    modules.remove("rasod_ros.ros.launching.events")
    (tmp_path / "yaml").symlink_to(sys.modules["yaml"].__path__[0])
    command = [sys.executable, "-I", "-S", "-c", IMPORT_CODE, tmp_path, REPOSITORY_ROOT, *modules]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_every_parameter_is_an_argument_with_its_description_and_type():
    descriptions = describe_parameters()
    assert list(descriptions) == list(PARAMETER_SPECS)
    for name, spec in PARAMETER_SPECS.items():
        assert descriptions[name].startswith(spec.description)
    expected = {
        name: "1" if default == "" else default
        for name, default in msgspec.json.decode(msgspec.json.encode(Parameters())).items()
    }
    arguments = {name: str(value) for name, value in expected.items()}
    assert repr(collect_parameter_overrides(arguments)) == repr(expected)


def test_argument_overrides_the_camera_preset_unless_it_is_empty():
    arguments = {"camera": "Seek", "camera_timeout": "0.2", "frozen_after": "", "model": ""}
    expected = {"camera_timeout": 0.2, "frozen_after": 0.6}
    assert collect_parameter_overrides(arguments) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("input_size", "128.5", "input_size must be an integer, not '128.5'"),
        ("max_rate", "fast", "max_rate must be a number"),
        ("use_sim_time", "maybe", "use_sim_time must be true or false"),
        ("camera", "bosun", "'bosun'; use one of: boson"),
    ],
)
def test_invalid_argument_is_named_with_its_value(name, text, expected):
    with pytest.raises(SettingsError, match=expected):
        collect_parameter_overrides({name: text})


def test_missing_params_file_is_rejected():
    with pytest.raises(SettingsError, match=r"params_file missing\.yaml does not exist"):
        list_parameter_files("missing.yaml")


def test_only_a_near_match_is_reported_as_a_misspelling():
    argv = ["precison:=int8", "input_size:=128", "map:=lab.yaml"]
    (warning,) = describe_misspellings(argv, PARAMETER_SPECS)
    assert "'precison'" in warning
    assert "'precision'" in warning
