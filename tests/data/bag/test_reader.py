"""Every storage format, intact or corrupt, yields the recorded frames."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rasod_ros.data.factory import list_bags, open_source
from rasod_ros.errors import SourceError
from tests.helpers.bags import SCENE, get_storage_path, make_scene_messages, write_bag
from tests.helpers.messages import make_image_message

FRAME_COUNT = 40
ALL_INDICES = list(range(FRAME_COUNT))
MESSAGES = make_scene_messages(FRAME_COUNT)
EXPECTED_FRAMES = [SCENE[2 * index] for index in ALL_INDICES]
STORAGE_FORMATS = ("mcap", "sqlite3", "ros1")
FORMATS_AND_COMPRESSIONS = [
    *(("mcap", compression) for compression in ("", "zstd", "lz4", "file", "message")),
    *(("sqlite3", compression) for compression in ("", "file", "message")),
    *(("ros1", compression) for compression in ("", "bz2", "lz4")),
]


def read_and_verify_frames(path):
    """Assert that every image is correct; return the frame indices and the read errors."""
    source, indices = open_source(path), []
    for frame in source:
        indices.append(index := round(frame.time_seconds * 30))
        expected = EXPECTED_FRAMES[index]
        assert frame.rgb is None or np.array_equal(frame.rgb, expected.rgb)
        assert frame.thermal is None or np.array_equal(frame.thermal, expected.thermal)
    assert not source.unrecovered_errors
    return indices, " ".join(source.read_errors)


def truncate_bag(bag_path, retained_fraction):
    """Simulate a power loss: truncate the storage file and delete the metadata."""
    path = get_storage_path(bag_path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * retained_fraction)])
    if bag_path.is_dir():
        (bag_path / "metadata.yaml").unlink()


def write_split_bag(directory, storage, file_count=12):
    directory.mkdir()
    for index in range(file_count):
        messages = MESSAGES[index * 7 : None if index == file_count - 1 else index * 7 + 7]
        segment_path = write_bag(directory.parent / f"segment{index}", messages, storage)
        storage_path = get_storage_path(segment_path)
        storage_path.rename(directory / f"run_{index}{storage_path.suffix}")
    if storage != "ros1":
        metadata = yaml.safe_load((segment_path / "metadata.yaml").read_text())
        metadata["rosbag2_bagfile_information"]["relative_file_paths"] = [
            f"{directory.name}/run_{index}{storage_path.suffix}" for index in range(file_count)
        ]
        (directory / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return directory


@pytest.mark.parametrize(("storage", "compression"), FORMATS_AND_COMPRESSIONS)
def test_every_format_opens_by_directory_or_file(tmp_path, storage, compression):
    bag_path = write_bag(tmp_path / "day" / "run", MESSAGES, storage, compression)
    assert read_and_verify_frames(bag_path) == (ALL_INDICES, "")
    bag_path = bag_path.parent.rename(tmp_path / "day #1 é 50%") / bag_path.name
    assert read_and_verify_frames(get_storage_path(bag_path)) == (ALL_INDICES, "")


@pytest.mark.parametrize(("storage", "compression"), FORMATS_AND_COMPRESSIONS)
def test_truncated_bag_yields_intact_prefix_and_warns(tmp_path, storage, compression, caplog):
    bag_path = write_bag(tmp_path / "run", MESSAGES, storage, compression)
    truncate_bag(bag_path, 0.6)
    indices, errors = read_and_verify_frames(bag_path)
    assert indices == list(range(len(indices)))
    assert FRAME_COUNT * 0.3 <= len(indices) < FRAME_COUNT
    assert "truncated" in errors and "truncated" in caplog.text


@pytest.mark.parametrize("storage", STORAGE_FORMATS)
def test_split_bag_is_read_as_one_recording(tmp_path, storage):
    assert read_and_verify_frames(write_split_bag(tmp_path / "run", storage)) == (ALL_INDICES, "")


def test_split_bag_tolerates_missing_file_and_corrupt_metadata(tmp_path):
    bag_path = write_split_bag(tmp_path / "run", "mcap")
    assert read_and_verify_frames(bag_path / "run_3.mcap")[0] == ALL_INDICES
    (bag_path / "run_3.mcap").unlink()
    indices, errors = read_and_verify_frames(bag_path)
    assert "run_3.mcap is missing" in errors and indices[-1] == FRAME_COUNT - 1
    (bag_path / "metadata.yaml").write_text("rosbag2_bagfile_information: {vers")
    (bag_path / "run_12.mcap").touch()
    indices_without_metadata, errors = read_and_verify_frames(bag_path)
    assert indices_without_metadata == indices
    assert "metadata.yaml" in errors and "run_12.mcap is empty" in errors


@pytest.mark.parametrize(
    ("storage", "compression"), [("mcap", ""), ("sqlite3", "message"), ("sqlite3", "file")]
)
def test_bag_without_metadata_yields_all_frames(tmp_path, storage, compression):
    bag_path = write_bag(tmp_path / "run", MESSAGES, storage, compression)
    (bag_path / "metadata.yaml").unlink()
    indices, errors = read_and_verify_frames(bag_path)
    assert indices == ALL_INDICES and "metadata.yaml is missing" in errors


def test_numbered_bags_that_overlap_in_time_are_not_concatenated(tmp_path):
    for name in ("run_0", "run_1"):
        write_bag(tmp_path / name, MESSAGES[:4], "ros1")
    with pytest.raises(SourceError, match="not one recording; name each file"):
        open_source(tmp_path)


def test_list_bags_includes_files_and_subdirectories(tmp_path):
    for storage in ("mcap", "ros1"):
        write_bag(tmp_path / storage, MESSAGES[:2], storage)
    assert {bag.name for bag in list_bags(tmp_path)} == {"mcap", "ros1"}


def test_frames_around_corrupt_chunk_are_recovered(tmp_path):
    path = get_storage_path(write_bag(tmp_path / "run", MESSAGES, "mcap", "zstd"))
    data = path.read_bytes()
    chunk_offset = data.index(b"\x28\xb5\x2f\xfd", len(data) // 4)
    path.write_bytes(data[:chunk_offset] + bytes(64) + data[chunk_offset + 64 :])
    indices, errors = read_and_verify_frames(path)
    assert indices == sorted(set(indices)) and (indices[0], indices[-1]) == (0, FRAME_COUNT - 1)
    assert len(indices) < FRAME_COUNT and "corrupt" in errors


def test_unclosed_ros1_bag_is_recovered(tmp_path):
    data = bytearray(write_bag(tmp_path / "run", MESSAGES[:20], "ros1").read_bytes())
    field_offset = data.index(b"index_pos=") + 10
    (index_offset,) = struct.unpack_from("<Q", data, field_offset)
    data[field_offset : field_offset + 8] = bytes(8)
    chunk_offset = 13 + 4096 + 8 * (data[13 + 4096 : 13 + 4100] == b"    ")
    size_offset = chunk_offset + 4 + struct.unpack_from("<I", data, chunk_offset)[0]
    data[size_offset : size_offset + 4] = bytes(4)
    (active_path := tmp_path / "crash.bag.active").write_bytes(data[:index_offset])
    indices, errors = read_and_verify_frames(active_path)
    assert indices == list(range(10)) and "truncated" in errors


def test_unreachable_rows_of_truncated_database_are_recovered(tmp_path):
    expected = [
        EXPECTED_FRAMES[index % FRAME_COUNT].thermal[: 20 + index % 50] for index in range(1500)
    ]
    messages = [
        ("/thermal", index / 30, make_image_message(image)) for index, image in enumerate(expected)
    ]
    truncate_bag(bag_path := write_bag(tmp_path / "run", messages, "sqlite3"), 0.2)
    actual = [frame.thermal for frame in open_source(bag_path)]
    assert 280 < len(actual) < 320
    assert all(map(np.array_equal, actual, expected))


def test_messages_in_write_ahead_log_are_recovered(tmp_path):
    path = get_storage_path(write_bag(tmp_path / "run", MESSAGES, "sqlite3"))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        final_rows = database.execute("SELECT * FROM messages WHERE id > 40").fetchall()
        database.execute("DELETE FROM messages WHERE id > 40")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", final_rows)
        snapshot_path = shutil.copytree(path.parent, tmp_path / "crashed")
    assert read_and_verify_frames(snapshot_path)[0] == ALL_INDICES


@pytest.mark.parametrize("name", ["empty.mcap", "text.db3", "text.bag", "text.db3.zstd"])
def test_invalid_file_raises_single_line_error(tmp_path, name):
    (tmp_path / name).write_text("" if "empty" in name else "version https://git-lfs\n" * 30)
    with pytest.raises(SourceError, match=f"^[^\n]*{name} has no message that can be read[^\n]*$"):
        open_source(tmp_path / name)


@pytest.fixture(scope="module")
def small_storage_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    return {
        storage: get_storage_path(write_bag(directory / storage, MESSAGES[:6], storage))
        for storage in STORAGE_FORMATS
    }


@settings(max_examples=90)
@given(st.sampled_from(STORAGE_FORMATS), st.floats(0, 1), st.binary(max_size=12), st.booleans())
def test_corruption_raises_only_source_error(
    small_storage_paths, storage, relative_offset, replacement, in_header
):
    original_path = small_storage_paths[storage]
    data = original_path.read_bytes()
    offset = int(relative_offset * (5000 if in_header else len(data)))
    tail = replacement + data[offset + len(replacement) :] if replacement else b""
    corrupt_path = small_storage_paths["ros1"].with_name(f"corrupt{original_path.suffix}")
    corrupt_path.write_bytes(data[:offset] + tail)
    try:
        assert len(list(open_source(corrupt_path))) <= 6
    except SourceError as error:
        assert "corrupt" in str(error)


@pytest.mark.parametrize(
    ("name", "topic", "shapes"),
    [
        ("ait_images", "/image", [(2, 2)] * 3),
        ("ait_images/images.bag_0.db3", "/image", [(2, 2)] * 3),
        ("ctu_raw.bag", "/spot/camera/hand_color/image", [(480, 640, 3)]),
        ("fiducials_aruco_images.bag", "/raspicam_node/image/compressed", [(960, 1280, 3)]),
    ],
)
def test_bags_from_real_recorders_are_read(reference_directory, name, topic, shapes):
    source = open_source(reference_directory / "data/bags" / name)
    assert source.topics_by_role == {"rgb": topic}
    assert [frame.rgb.shape for frame in source] == shapes


def test_real_bag_is_recovered_without_index(reference_directory, tmp_path):
    intact_path = reference_directory / "data/bags/fiducials_aruco_images.bag"
    (tmp_path / "truncated.bag").write_bytes(intact_path.read_bytes()[:-6000])
    (expected,), (actual,) = open_source(intact_path), open_source(tmp_path / "truncated.bag")
    assert np.array_equal(actual.rgb, expected.rgb)
    assert actual.camera_models.rgb.size == (1280, 960)
