import pytest

from rasod_ros.data.dataset import DatasetLayout
from rasod_ros.data.factory import open_source
from rasod_ros.errors import SourceError


def create_files(directory, names):
    directory.mkdir(exist_ok=True)
    for name in names:
        (directory / name).touch()


@pytest.mark.parametrize("directory_names", [("RGB", "T"), (".", ".")])
@pytest.mark.parametrize(
    ("rgb_template", "thermal_template"),
    [
        ("DJI_20240101120059_000{}_W.JPG", "DJI_20240101120100_000{}_T.JPG"),
        ("frame{}_rgb.png", "frame{}_ir.tiff"),
        ("Visible-{}.jpg", "Thermal-{}.jpg"),
    ],
)
def test_files_match_without_their_camera_tags(
    tmp_path, directory_names, rgb_template, thermal_template
):
    expected = [(rgb_template.format(index), thermal_template.format(index)) for index in (1, 2)]
    for directory_name, names in zip(directory_names, zip(*expected, strict=True), strict=True):
        create_files(tmp_path / directory_name, names)
    frames, match_errors = DatasetLayout.from_root(tmp_path).match_files()
    assert [(frame.rgb.name, frame.thermal.name) for frame in frames] == expected
    assert match_errors == []


def test_ambiguous_tagged_names_are_reported_and_not_matched(tmp_path):
    create_files(tmp_path / "RGB", ["1_rgb.png", "2_rgb.png"])
    create_files(tmp_path / "T", ["1_ir.png", "2_ir.png", "2_thermal.png"])
    create_files(tmp_path / "GT", ["1_mask.png"])
    (frame,), match_errors = DatasetLayout.from_root(tmp_path).match_files()
    assert (frame.thermal.name, frame.mask.name) == ("1_ir.png", "1_mask.png")
    assert "2_thermal.png" in "".join(match_errors)


@pytest.mark.parametrize(
    ("argument", "name"),
    [("path", "."), ("path", "T/a.SEQ"), ("thermal_path", "T"), ("thermal_path", "T/a.SEQ")],
)
def test_vendor_format_is_named_with_a_converter(tmp_path, argument, name):
    create_files(tmp_path / "RGB", ["a.png"])
    create_files(tmp_path / "T", ["a.SEQ"])
    with pytest.raises(SourceError, match=r"a\.SEQ is in FLIR's SEQ format.*split_seqs"):
        open_source(**{argument: tmp_path / name})
