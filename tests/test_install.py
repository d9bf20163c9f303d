import os
import runpy
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from tests.helpers.checkout import copy_checkout
from tests.helpers.paths import REPOSITORY_ROOT

SMOKE_TEST_CODE = """
import numpy, rasod_ros
from rasod_ros.training.recipe import load_recipe

detector = rasod_ros.Detector(input_size=64)
assert detector(numpy.zeros((48, 64, 3), "uint8"), None).saliency.shape == (48, 64)
assert load_recipe("paper").epochs == 100
print(rasod_ros.__file__, detector.model.path, sep="\\n")
"""


def test_installed_package_finds_its_weights_and_recipes(tmp_path):
    checkout, prefix = copy_checkout(tmp_path), tmp_path / "prefix"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed"]
    subprocess.run([*pip, "--no-build-isolation", "--prefix", prefix, checkout], check=True)
    checkout.rename(tmp_path / "moved")
    site_packages = next(prefix.rglob("rasod_ros/__init__.py")).parents[1]
    output = subprocess.check_output(
        [sys.executable, "-c", SMOKE_TEST_CODE],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site_packages)},
        text=True,
    )
    assert [line.startswith(str(prefix)) for line in output.splitlines()] == [True, True]
    assert list(prefix.rglob("share/rasod_ros/launch/rasod.launch.py"))
    assert list(site_packages.rglob("report.html"))


@pytest.mark.parametrize("python_version", ["3.10", "3.12"])
@pytest.mark.parametrize(
    ("kernel", "allows_cuda_13"),
    [("5.15.148-tegra", False), ("6.8.12-tegra", True), ("5.15.0-91-generic", True)],
)
def test_cuda_bindings_version_follows_jetpack(monkeypatch, python_version, kernel, allows_cuda_13):
    metadata = {}
    monkeypatch.setattr("setuptools.setup", metadata.update)
    runpy.run_path(REPOSITORY_ROOT / "setup.py")
    platform = {"platform_machine": "aarch64", "platform_release": kernel}
    platform["python_version"] = python_version
    specifiers = [
        requirement.specifier
        for requirement in map(Requirement, metadata["extras_require"]["cuda"])
        if not requirement.marker or requirement.marker.evaluate(platform)
    ]
    assert all("13.0" in specifier for specifier in specifiers) == allows_cuda_13
