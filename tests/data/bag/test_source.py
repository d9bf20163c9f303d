import cv2
import numpy as np
import pytest

from rasod_ros.data.factory import open_bag, open_source
from rasod_ros.data.source import SourceSelection
from rasod_ros.errors import SourceError
from rasod_ros.parameters import Parameters
from tests.helpers.bags import (
    EPOCH_SECONDS,
    MASK_TOPIC,
    RGB_TOPIC,
    SCENE,
    THERMAL_TOPIC,
    make_camera_info,
    make_scene_messages,
    restamp_messages,
    write_bag,
)
from tests.helpers.images import write_image
from tests.helpers.messages import make_compressed_message, make_image_message


def verify_masks(source):
    """Assert that each mask belongs to its frame; return the indices of the frames with one."""
    masks = {
        round(frame.time_seconds * 30): frame.mask for frame in source if frame.mask is not None
    }
    assert all(np.array_equal(mask, SCENE[2 * index].mask) for index, mask in masks.items())
    return list(masks)


def wrap_stamp(stamp_seconds):
    """Restart the stamps every 10 frames, as in a looped recording."""
    return EPOCH_SECONDS + round(stamp_seconds * 30) % 10 / 30


def test_time_range_and_stride_preserve_stems(tmp_path):
    bag_path = write_bag(tmp_path / "run", make_scene_messages(30))
    stems = [frame.stem for frame in open_source(bag_path)]
    selection = SourceSelection(start_seconds=0.19, end_seconds=0.69, stride=5)
    source = open_source(bag_path, selection=selection)
    assert [frame.stem for frame in source] == stems[6:21:5]
    assert stems[0] == f"{EPOCH_SECONDS * 10**9:019d}"
    assert (len(open_source(bag_path)), source.rate_hz) == (30, pytest.approx(6))
    assert source.start_time - source.origin_time == pytest.approx(0.19)
    with pytest.raises(SourceError, match=r"1\.0 s long, but --start is 5"):
        open_source(bag_path, selection=SourceSelection(start_seconds=5))


def test_pair_rate_follows_slower_camera(tmp_path):
    messages = make_scene_messages(30, get_thermal_index=lambda index: None if index % 3 else index)
    source = open_source(write_bag(tmp_path / "run", messages))
    assert [frame.thermal is not None for frame in source] == [True] * 10
    assert source.rate_hz == pytest.approx(10)


def test_thermal_only_bag_applies_thermal_offset(tmp_path):
    messages = [record for record in make_scene_messages(3) if record[0] == THERMAL_TOPIC]
    source = open_source(write_bag(tmp_path / "run", messages))
    frames = source.iter_frame_pairs(source.create_rig(Parameters(thermal_offset=0.5)))
    offsets_ns = [
        frame.pair.header.stamp_ns - frame.pair.thermal.header.stamp_ns for frame in frames
    ]
    assert offsets_ns == [500_000_000] * 3


def test_frames_are_neither_normalized_nor_cropped(tmp_path):
    raw_counts = SCENE[0].thermal.astype(np.uint16) + 7000
    thermal = make_compressed_message(cv2.imencode(".png", raw_counts)[1], "mono16; png compressed")
    messages = [(RGB_TOPIC, 1, make_image_message(SCENE[0].rgb)), (THERMAL_TOPIC, 1, thermal)]
    bag_path = write_bag(tmp_path / "run", messages)
    (frame,) = open_source(bag_path, parameters=Parameters(thermal_crop_bottom=2))
    assert np.array_equal(frame.thermal, raw_counts)


def test_camera_info_before_start_time_is_used(tmp_path):
    info_record = ("/front/color/camera_info", EPOCH_SECONDS, make_camera_info())
    bag_path = write_bag(tmp_path / "run", [info_record, *make_scene_messages(9)])
    source = open_source(bag_path, selection=SourceSelection(start_seconds=0.15))
    assert [frame.camera_models.rgb.size for frame in source] == [(160, 120)] * 4
    assert (source.get_camera_info("rgb").width, source.get_camera_info("thermal")) == (160, None)


@pytest.mark.parametrize("transform_stamp", [lambda stamp_seconds: 0, wrap_stamp])
def test_repeated_stamps_produce_unique_stems(tmp_path, transform_stamp):
    messages = make_scene_messages(30)
    for topic in (RGB_TOPIC, THERMAL_TOPIC):
        messages = restamp_messages(messages, topic, transform_stamp)
    stems = [frame.stem for frame in open_source(write_bag(tmp_path / "run", messages))]
    assert len(set(stems)) == len(stems) == 30


def test_large_clock_jump_is_not_simulated_tick_by_tick(tmp_path):
    messages = make_scene_messages(3) + [
        (topic, log_seconds + 1.7e9, message)
        for topic, log_seconds, message in make_scene_messages(3, start_index=3)
    ]
    assert len(list(open_source(write_bag(tmp_path / "run", messages)))) == 6


@pytest.mark.parametrize("delay_seconds", [-0.02, 0, 60])
def test_masks_match_frames_regardless_of_recording_delay(tmp_path, delay_seconds):
    messages = [
        (topic, log_seconds + delay_seconds * (topic == MASK_TOPIC), message)
        for topic, log_seconds, message in make_scene_messages(12, mask_indices=(2, 3, 9))
    ]
    assert verify_masks(open_source(write_bag(tmp_path / "run", messages))) == [2, 3, 9]


def test_masks_match_frames_of_looped_recording(tmp_path):
    messages = make_scene_messages(30, mask_indices=(2, 8, 12, 13, 22))
    for topic in (RGB_TOPIC, THERMAL_TOPIC, MASK_TOPIC):
        messages = restamp_messages(messages, topic, wrap_stamp)
    assert verify_masks(open_source(write_bag(tmp_path / "run", messages))) == [2, 8, 12, 13, 22]


def test_mask_files_match_by_stamp_in_each_supported_format(tmp_path):
    stems = {0: "1000000000000", 1: "1000.033", 3: "1000_100000000", 6: "mask_1000.200000"}
    mask_directory = tmp_path / "masks"
    for index, stem in stems.items():
        write_image(mask_directory / f"{stem}.png", SCENE[2 * index].mask * np.uint8(255))
    bag_path = write_bag(tmp_path / "run", make_scene_messages(8))
    assert verify_masks(open_source(bag_path, mask_path=mask_directory)) == list(stems)
    write_image(mask_directory / "person.png", SCENE[0].thermal)
    with pytest.raises(SourceError, match=r"person\.png is not named for a stamp"):
        list(open_source(bag_path, mask_path=mask_directory))


def test_open_bag_rejects_image_dataset(dataset_directory):
    with pytest.raises(SourceError, match=r"is not a bag.*rasod convert"):
        open_bag(dataset_directory)
