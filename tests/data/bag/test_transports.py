import dataclasses

import cv2
import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from rasod_ros.data.bag.messages import get_typestore, make_message
from rasod_ros.data.factory import open_source
from rasod_ros.data.source import SourceSelection
from rasod_ros.imaging.decoding import decode_image_message
from tests.helpers import bags
from tests.helpers.bags import (
    RGB_TOPIC,
    THERMAL_TOPIC,
    get_storage_path,
    make_scene_messages,
    write_bag,
)
from tests.helpers.images import compute_mean_absolute_error
from tests.helpers.messages import make_compressed_message, make_image_message
from tests.helpers.transports import (
    encode_video,
    make_depth_message,
    make_video_message,
    make_zstd_message,
)

RECORDS = make_scene_messages(16)
RGB_RECORDS, THERMAL_RECORDS = RECORDS[::2], RECORDS[1::2]


@pytest.fixture(autouse=True)
def use_typestore_with_video_types(monkeypatch):
    monkeypatch.setattr(bags, "TYPESTORE", get_typestore())


@pytest.mark.parametrize("transport", ["compressed", "ffmpeg", "foxglove"])
def test_video_topic_is_decoded_from_the_keyframe_before_start(tmp_path, transport):
    images = [decode_image_message(message) for _, _, message in RGB_RECORDS]
    video_records = [
        (
            f"{topic}/{transport}",
            seconds,
            make_video_message(transport, message.header, "h264", packet),
        )
        for (topic, seconds, message), (_, packet) in zip(
            RGB_RECORDS, encode_video(images), strict=True
        )
    ]
    bag_path = write_bag(tmp_path / "bag", video_records + THERMAL_RECORDS)
    source = open_source(bag_path, selection=SourceSelection(start_seconds=0.12))
    frames = list(source)
    assert (len(frames), source.read_errors) == (12, [])
    assert max(map(compute_mean_absolute_error, (frame.rgb for frame in frames), images[4:])) < 4


@pytest.mark.parametrize("requested_topic", ["", THERMAL_TOPIC])
@pytest.mark.parametrize(
    ("suffixes", "expected_suffix"),
    [
        (["", "/compressed", "/zstd", "/compressedDepth"], ""),
        (["/compressed", "/zstd"], "/zstd"),
        (["/compressed", "/compressedDepth"], "/compressedDepth"),
    ],
)
def test_raw_topic_or_else_a_16_bit_variant_is_selected(
    tmp_path, suffixes, expected_suffix, requested_topic
):
    _, seconds, message = THERMAL_RECORDS[0]
    counts = decode_image_message(message) + np.uint16(7000)
    jpeg, png = (
        cv2.imencode(".jpg", (counts >> 8).astype(np.uint8))[1],
        cv2.imencode(".png", counts)[1],
    )
    variants = {
        "": make_image_message(counts),
        "/compressed": make_compressed_message(jpeg, "mono16; jpeg compressed mono8"),
        "/zstd": make_zstd_message(make_image_message(counts)),
        "/compressedDepth": make_depth_message(png.tobytes(), "mono16; compressedDepth png"),
    }
    records = [
        (
            THERMAL_TOPIC + suffix,
            seconds,
            dataclasses.replace(variants[suffix], header=message.header),
        )
        for suffix in suffixes
    ]
    bag_path = write_bag(tmp_path / "bag", records + RGB_RECORDS[:1])
    source = open_source(bag_path, selection=SourceSelection(thermal_topic=requested_topic))
    assert source.camera_topics["thermal"] == THERMAL_TOPIC + expected_suffix
    assert np.array_equal(next(iter(source)).thermal, counts)


def test_image_topic_of_an_unsupported_type_is_named(tmp_path, caplog):
    message_type = "theora_image_transport/msg/Packet"
    get_typestore().register(get_types_from_msg("uint8[] data", message_type))
    packet = make_message(message_type, np.zeros(4, np.uint8))
    records = [(f"{topic}/theora", seconds, packet) for topic, seconds, _ in RECORDS[:2]]
    source = open_source(write_bag(tmp_path / "bag", records + THERMAL_RECORDS))
    assert list(source.cameras) == ["thermal"]
    assert f"{RGB_TOPIC}/theora is a {message_type}, which cannot be read" in caplog.text
    assert f"{THERMAL_TOPIC}/theora" not in caplog.text


def test_split_files_named_index_first_form_one_bag(tmp_path):
    (tmp_path / "run").mkdir()
    for index in range(11):
        part_path = write_bag(tmp_path / f"part{index}", RECORDS[2 * index : 2 * index + 2])
        get_storage_path(part_path).rename(
            tmp_path / f"run/{index}_run_2026_05_02-13_32_{index + 10}.mcap"
        )
    assert len(list(open_source(tmp_path / "run"))) == 11
