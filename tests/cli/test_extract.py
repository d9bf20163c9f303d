"""`rasod extract`, and the round trip of its masks through `rasod masks`."""

import json
import shutil
import zipfile

import cv2
import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.cli.main import main
from rasod_ros.data.images import read_image, read_mask
from rasod_ros.offline.extraction.drafts import encode_png
from rasod_ros.offline.extraction.selection import FrameScores, select_frames
from tests.helpers.bags import SCENE, make_scene_messages, write_bag
from tests.helpers.images import write_dataset, write_image

OPTIONS = ("--teacher", "lite", "--input-size", "64", "--precision", "fp32")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_cvat_export(path, masks_by_stem):
    """Write the masks as CVAT does for a task whose background label is not black."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("labelmap.txt", "background:0,128,0::\r\nsalient:10,10,128::\r\n")
        for stem, mask in masks_by_stem.items():
            image = np.where(mask[..., None], (10, 10, 128), (0, 128, 0)).astype(np.uint8)
            archive.writestr(f"SegmentationClass/{stem}.png", encode_png(image))
    return path


@pytest.fixture(scope="module")
def extraction_root(tmp_path_factory):
    """Return a directory with a four-frame `source`, and the `set` extracted from it."""
    root = tmp_path_factory.mktemp("extraction")
    write_dataset(root / "source", [SCENE[index] for index in (20, 70, 130, 250)])
    assert main(["extract", str(root / "source"), "--out", str(root / "set"), *OPTIONS]) == 0
    return root


@pytest.fixture
def extracted_directory(extraction_root, tmp_path):
    return shutil.copytree(extraction_root / "set", tmp_path / "set")


def test_bag_becomes_aligned_frames_with_recorded_drafts(run_cli, tmp_path):
    messages = make_scene_messages(
        12, rate_hz=5, get_thermal_index=lambda index: index if index < 6 else None
    )
    alignment_path, directory = tmp_path / "align.yaml", tmp_path / "set"
    alignment_path.write_text("homography: [[1, 0, 2], [0, 1, 0], [0, 0, 1]]")
    arguments = ("--out", directory, "--count", 3, "--alignment", alignment_path, *OPTIONS)
    assert run_cli("extract", write_bag(tmp_path / "run", messages), *arguments).returncode == 0

    records = list(map(json.loads, (directory / "drafts.jsonl").read_text().splitlines()))
    assert [(record["label"], record["model"]) for record in records] == [
        ("model-labelled", "lite")
    ] * 3
    teacher = Detector("lite")
    for record in records:
        index = round(record["time"] * 5)
        rgb, thermal, mask = (
            read_image(directory / name / f"{record['stem']}.png") for name in ("RGB", "T", "GT")
        )
        assert index < 6
        assert np.array_equal(rgb, SCENE[2 * index].rgb)
        assert np.array_equal(mask, (teacher(rgb, thermal).saliency > 0.5) * 255)
        original = np.atleast_3d(SCENE[2 * index].thermal)[..., 0].astype(np.float32)
        correlations = cv2.matchTemplate(
            thermal.astype(np.float32), original[8:-8, 8:-8], cv2.TM_CCOEFF_NORMED
        )
        assert cv2.minMaxLoc(correlations)[3] == (8 + 2, 8)


def test_selection_skips_duplicates_and_prefers_difficult_frames():
    descriptors = np.eye(4, dtype=np.float32) * 100
    frames = [
        FrameScores(descriptors[0], uncertainty=0.1, disagreement=0.1),
        FrameScores(descriptors[1], uncertainty=0.9, disagreement=0.1),
        FrameScores(descriptors[1] + 3, uncertainty=0.8, disagreement=0.1),
        FrameScores(descriptors[2], uncertainty=0.1, disagreement=0.9),
        FrameScores(descriptors[3], uncertainty=0.1, disagreement=0.1),
    ]
    assert select_frames(frames, 2) == [1, 3]
    assert select_frames(frames, 5) == [0, 1, 3, 4]


def test_overwrite_keeps_corrected_frames(run_cli, extraction_root, extracted_directory):
    mask_paths = sorted((extracted_directory / "GT").iterdir())
    for path in (mask_paths[0], mask_paths[1]):
        write_image(path, 255 - read_image(path))
    stems = [path.stem for path in mask_paths[:2]]
    expected = {
        path: content
        for path, content in read_files(extracted_directory).items()
        if path.stem in stems
    }
    arguments = ("extract", extraction_root / "source", "--out", extracted_directory, *OPTIONS)
    # The stride selects the first corrected frame again, but not the second.
    assert "Kept 2" in run_cli(*arguments, "--overwrite", "--stride", 4).stdout
    assert expected.items() <= read_files(extracted_directory).items()
    assert sorted(extracted_directory.glob("GT/*")) == mask_paths[:2]


def test_exported_archives_hold_the_set_and_import_as_unchanged(run_cli, extracted_directory):
    output_directory = extracted_directory / "cvat"
    run_cli("masks", "export", extracted_directory, "--out", output_directory)
    stems = sorted(path.stem for path in extracted_directory.glob("GT/*"))
    with zipfile.ZipFile(output_directory / "images.zip") as archive:
        assert archive.namelist()[:2] == [
            f"{stems[0]}.png",
            f"related_images/{stems[0]}_png/thermal.png",
        ]
    with zipfile.ZipFile(output_directory / "annotations.zip") as archive:
        assert archive.read("ImageSets/Segmentation/default.txt").decode().split() == stems
    process = run_cli("masks", "import", extracted_directory, output_directory / "annotations.zip")
    assert "Imported 0 " in process.stdout


def test_import_replaces_drafts_but_never_loses_a_correction(
    run_cli, extracted_directory, tmp_path
):
    path, other_path = sorted((extracted_directory / "GT").iterdir())[:2]
    draft = read_mask(path)
    first_mask, second_mask = ~draft, np.zeros_like(draft)
    second_mask[:9] = True

    def import_masks(masks_by_stem, *options):
        archive_path = write_cvat_export(tmp_path / "task.zip", masks_by_stem)
        return run_cli("masks", "import", extracted_directory, archive_path, *options)

    assert "Imported 1 " in import_masks({path.stem: first_mask}).stdout
    assert "Imported 0 " in import_masks({path.stem: draft}).stdout
    expected = read_files(extracted_directory)
    assert (
        "--overwrite" in import_masks({other_path.stem: first_mask, path.stem: second_mask}).stderr
    )
    assert "own size" in import_masks({other_path.stem: first_mask[::2]}).stderr
    assert "is named as a frame" in import_masks({"unknown": first_mask}).stderr
    assert "Segmentation mask 1.1" in run_cli("masks", "import", extracted_directory, path).stderr
    assert read_files(extracted_directory) == expected

    assert import_masks({path.stem: second_mask}, "--overwrite").returncode == 0
    (backup_path,) = (extracted_directory / "replaced").iterdir()
    assert np.array_equal(read_mask(path), second_mask)
    assert np.array_equal(read_mask(backup_path), first_mask)
