import os
import re
import subprocess
import sys
import venv

import pytest

from rasod_ros import dds
from rasod_ros.doctor import middleware
from rasod_ros.doctor.process import run_check
from rasod_ros.doctor.result import CheckState
from rasod_ros.doctor.software import REQUIRED_PACKAGES
from tests.helpers.paths import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def empty_interpreter(tmp_path_factory):
    """An interpreter with no packages installed."""
    directory = tmp_path_factory.mktemp("empty_venv")
    venv.create(directory, symlinks=True)
    return directory / "bin/python"


def run_rasod(interpreter, *arguments):
    # A sourced ROS would add its packages through PYTHONPATH.
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    command = [interpreter, "-m", "rasod_ros", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_help_imports_no_dependency(empty_interpreter):
    process = run_rasod(empty_interpreter, "--help")
    assert process.returncode == 0, process.stderr
    assert "doctor" in process.stdout


def test_each_missing_dependency_is_reported_with_a_fix_hint(empty_interpreter):
    process = run_rasod(empty_interpreter, "doctor")
    assert process.returncode == 1
    assert "Traceback" not in process.stdout + process.stderr
    assert f"{empty_interpreter} -m pip install numpy" in process.stdout
    for name in ("packages", "OpenVINO", "TensorRT", "PyTorch", "ROS", "ROS packages"):
        assert re.search(rf"^{name} +(absent|broken) .*\n +-> +\S", process.stdout, re.MULTILINE)


def test_openvino_check_runs_the_model():
    result = run_check("OpenVINO")
    assert result.state is CheckState.OK, result


@pytest.mark.parametrize(
    ("module_code", "expected"),
    [
        ("raise ValueError('dtype size changed')", "dtype size"),
        ("import os; os.abort()", "crashed"),
    ],
)
def test_corrupt_package_is_reported(tmp_path, monkeypatch, module_code, expected):
    (tmp_path / "numpy.py").write_text(module_code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = run_check("packages")
    assert result.state is CheckState.BROKEN
    assert expected in result.message


def test_every_requirement_is_checked():
    def parse_names(requirements):
        return {re.split("[<>=;]", line)[0] for line in requirements} - {"backports.zstd"}

    expected = parse_names((REPOSITORY_ROOT / "requirements.txt").read_text().split())
    assert parse_names(REQUIRED_PACKAGES.values()) == expected


def test_colcon_check_uses_the_shebang_interpreter(empty_interpreter, tmp_path, monkeypatch):
    script = tmp_path / "lib/rasod_ros/rasod_node"
    script.parent.mkdir(parents=True)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))

    def check_interpreter(interpreter):
        script.write_text(f"#!{interpreter}\n")
        result = middleware.check_colcon_build()
        assert str(interpreter) in result.message
        return result

    assert check_interpreter(sys.executable).state is CheckState.OK
    assert "does not exist" in check_interpreter(tmp_path / "python").message
    assert "msgspec" in check_interpreter(empty_interpreter).message


def test_unreadable_dds_profile_is_broken(tmp_path, monkeypatch):
    monkeypatch.setenv(dds.get_profile_variable(os.environ), str(tmp_path / "missing.xml"))
    result = middleware.check_dds_profile()
    assert result.state is CheckState.BROKEN
    assert "export" in result.fix_hint


def test_humble_without_the_mcap_plugin_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "humble")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert "ros-humble-rosbag2-storage-mcap" in middleware.check_ros_packages().fix_hint
