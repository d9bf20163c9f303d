import unicodedata

import cv2
import numpy as np
import PIL.Image
import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.data.images import read_mask
from rasod_ros.data.source import SourceSelection
from rasod_ros.errors import SourceError
from tests.helpers.bags import SCENE
from tests.helpers.images import write_dataset, write_image

FRAMES = [SCENE[index] for index in (20, 130, 250)]
MASK = FRAMES[0].mask


def assert_frames_equal(actual_frames, expected_frames):
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        for role in ("rgb", "thermal", "mask"):
            assert np.array_equal(getattr(actual, role), getattr(expected, role))


@pytest.mark.parametrize(
    "directory_names",
    [
        ("RGB", "T", "GT"),
        ("rgb", "t", "gt"),
        ("vi", "ir", "masks"),
        ("Visible", "Thermal", "Ground Truth"),
        ("images", "thermal_images", "ground_truth_mask"),
    ],
)
def test_role_directories_are_detected_by_common_names(tmp_path, directory_names):
    frames = list(open_source(write_dataset(tmp_path, FRAMES, directory_names)))
    assert_frames_equal(frames, FRAMES)


def test_unrelated_files_suffix_case_and_unicode_do_not_affect_frames(tmp_path):
    root = tmp_path / "mes données #1"
    for stem, frame in zip(("café 2", "café 10", "夜.v2"), FRAMES, strict=True):
        write_image(root / "RGB" / f"{stem}.PNG", frame.rgb)
        write_image(root / "T" / f"{unicodedata.normalize('NFD', stem)}.bmp", frame.thermal)
        write_image(root / "GT" / f"{stem}.TIF", frame.mask * np.uint8(255))
    for unrelated_file in ("RGB/Thumbs.db", "RGB/._café 2.PNG", "T/.DS_Store", "GT/desktop.ini"):
        (root / unrelated_file).write_bytes(b"\0\5")
    frames = list(open_source(root))
    assert [frame.stem for frame in frames] == ["café 2", "café 10", "夜.v2"]
    assert_frames_equal(frames, FRAMES)


def test_files_match_by_stem_and_unmatched_files_are_logged(tmp_path, caplog):
    write_dataset(tmp_path, FRAMES)
    (tmp_path / "T" / f"{FRAMES[0].stem}.png").unlink()
    write_image(tmp_path / "T" / "zebra.png", FRAMES[0].thermal)
    frames = list(open_source(tmp_path))
    assert_frames_equal(frames, FRAMES[1:])
    assert "zebra.png" in caplog.text and f"RGB/{FRAMES[0].stem}.png" in caplog.text


def test_nested_dataset_is_found_in_extracted_archive(tmp_path):
    write_dataset(tmp_path / "VT821" / "VT821", FRAMES)
    (tmp_path / "VT821" / "__MACOSX" / "RGB").mkdir(parents=True)
    (tmp_path / "VT821" / "VT821" / "attribute").mkdir()
    source = open_source(tmp_path / "VT821")
    assert (source.name, len(source)) == ("VT821", 3)


def test_root_with_train_and_test_splits_is_rejected_as_ambiguous(tmp_path):
    for split in ("Train", "Test"):
        write_dataset(tmp_path / split, FRAMES[:1])
    with pytest.raises(SourceError, match=r"several datasets.*Test.*Train"):
        open_source(tmp_path)


def test_duplicate_stems_are_rejected(tmp_path):
    write_dataset(tmp_path, FRAMES)
    write_image(tmp_path / "RGB" / f"{FRAMES[0].stem}.jpg", FRAMES[0].rgb)
    with pytest.raises(SourceError, match="same stem"):
        open_source(tmp_path)


def test_corrupt_file_is_skipped_and_reported(tmp_path):
    write_dataset(tmp_path, FRAMES)
    (tmp_path / "RGB" / f"{FRAMES[1].stem}.png").write_bytes(b"half a downl")
    source = open_source(tmp_path)
    assert len(list(source)) == 2
    assert FRAMES[1].stem in source.unrecovered_errors[0]


def test_image_source_accepts_stride_and_rejects_time_range(tmp_path):
    write_dataset(tmp_path, FRAMES)
    stems = [frame.stem for frame in open_source(tmp_path, selection=SourceSelection(stride=2))]
    assert stems == [FRAMES[0].stem, FRAMES[2].stem]
    with pytest.raises(SourceError, match="bags and videos"):
        open_source(tmp_path, selection=SourceSelection(start_seconds=1))


@pytest.mark.parametrize(
    "pixels",
    [
        MASK.astype(np.uint8),
        MASK * np.uint8(255),
        MASK * np.uint16(65535),
        MASK[..., None] * np.uint8([255, 255, 255]),
        MASK[..., None] * np.uint8([0, 0, 255]),
    ],
)
def test_mask_binarization_is_independent_of_scale_and_color(tmp_path, pixels):
    assert np.array_equal(read_mask(write_image(tmp_path / "mask.png", pixels)), MASK)


def test_palette_masks_retain_objects_of_every_color(tmp_path):
    labels = MASK.astype(np.uint8)
    labels[80:] *= 2
    image = PIL.Image.fromarray(labels)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png"), MASK)


def test_jpeg_ringing_and_zero_mask_produce_no_false_foreground(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.jpg"), MASK * np.uint8(255), [cv2.IMWRITE_JPEG_QUALITY, 75])
    assert np.array_equal(read_mask(tmp_path / "mask.jpg"), MASK)
    assert not read_mask(write_image(tmp_path / "empty.jpg", np.zeros((9, 9), np.uint8))).any()
