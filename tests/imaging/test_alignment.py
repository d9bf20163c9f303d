import numpy as np
import pytest

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.alignment import Alignment

HOMOGRAPHY = ((2.0, 0.0, 5.0), (0.0, 2.0, -3.0), (1e-5, 0.0, 1.0))


def load_alignment_text(directory, text):
    path = directory / "rig.yaml"
    path.write_text(text, encoding="utf-8")
    return Alignment.load(path)


def test_save_and_load_round_trip(tmp_path):
    sizes = ((640, 480), (320, 256))
    alignment = Alignment.from_matrix(3 * np.array(HOMOGRAPHY), *sizes, undistorted=True)
    alignment.save(tmp_path / "rig.yaml")
    assert Alignment.load(tmp_path / "rig.yaml") == Alignment(HOMOGRAPHY, *sizes, True)


def test_load_accepts_only_homography_with_bom_and_crlf(tmp_path):
    text = "\ufeff# comment\r\nhomography: [[2, 0, 5], [0, 2., -3], [1e-5, 0, 1]]\r\n"
    assert load_alignment_text(tmp_path, text).homography == HOMOGRAPHY


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no `homography`"),
        ("homograhpy: []", "did you mean 'homography'"),
        ("homography: [[1, 0, 0], [0, 1, 0]]", "length 3"),
        ("homography: [[1, 0, 0], [1, 0, 0], [0, 0, 1]]", "inverted"),
        ("homography: [[.nan, 0, 0], [0, 1, 0], [0, 0, 1]]", "inverted"),
        ("format_version: 2", "upgrade"),
    ],
)
def test_invalid_file_error_names_path_and_cause(tmp_path, text, expected_message):
    with pytest.raises(SettingsError, match=f"rig.yaml.*{expected_message}"):
        load_alignment_text(tmp_path, text)
