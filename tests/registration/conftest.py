import pytest

from rasod_ros.imaging.alignment import Alignment
from tests.helpers.images import write_image


@pytest.fixture
def write_recording(tmp_path):
    """A function that writes (RGB, thermal) pairs as a dataset and returns its directory."""

    def write_image_pairs(image_pairs):
        for index, image_pair in enumerate(image_pairs):
            for directory_name, image in zip(("RGB", "T"), image_pair, strict=True):
                write_image(tmp_path / "recording" / directory_name / f"{index}.png", image)
        return tmp_path / "recording"

    return write_image_pairs


@pytest.fixture
def run_align(run_cli, tmp_path):
    """A function that runs `rasod align`, asserts success and returns the alignment."""

    def run_expecting_success(*arguments):
        result = run_cli("align", *arguments, "--out", tmp_path / "rig.yaml", "--overwrite")
        assert result.returncode == 0, result.stderr
        return Alignment.load(tmp_path / "rig.yaml")

    return run_expecting_success


@pytest.fixture
def get_align_error(run_cli, tmp_path):
    """A function that runs `rasod align`, asserts failure without output and returns the error."""

    def run_expecting_failure(*arguments):
        result = run_cli("align", *arguments, "--out", tmp_path / "rejected" / "rig.yaml")
        assert result.returncode == 1
        assert not (tmp_path / "rejected").exists()
        return result.stderr.splitlines()[-1]

    return run_expecting_failure
