"""Tracks, temperatures and 3D from a bag, in the tables and the bag of `rasod predict`."""

import csv

import cv2
import numpy as np
import pytest

from rasod_ros.data.factory import open_source
from tests.helpers.bags import (
    EPOCH_SECONDS,
    IMAGE_SIZE,
    RGB_TOPIC,
    SCENE,
    THERMAL_TOPIC,
    make_camera_info,
    read_bag,
    write_bag,
)
from tests.helpers.messages import make_image_message


def make_records(depth_topic, depth_frame_id):
    """Return four frames at 5 Hz of a person 3 m away. The third has no depth."""
    records = [("/front/color/camera_info", EPOCH_SECONDS, make_camera_info())]
    for index in range(4):
        frame, seconds = SCENE[40 + 6 * index], EPOCH_SECONDS + index / 5
        images = [
            (RGB_TOPIC, "front", frame.rgb, 0.001),
            (THERMAL_TOPIC, "boson", frame.thermal.astype(np.uint16) * 12 + 27815, 0.002),
            (depth_topic, depth_frame_id, np.where(frame.mask, 3000, 8000).astype("u2"), 0.05),
        ]
        for topic, frame_id, image, delay_seconds in images[: 2 if index == 2 else 3]:
            message = make_image_message(image, stamp_seconds=seconds, frame_id=frame_id)
            records.append((topic, seconds + delay_seconds, message))
    return records


@pytest.mark.parametrize(
    ("topic", "frame_id", "is_used"),
    [
        ("/front/depth/image_raw", "front", True),
        ("/front/aligned_depth_to_color/image_raw", "", True),
        ("/front/depth/image_raw", "front_depth", False),
    ],
)
def test_only_registered_depth_is_detected(tmp_path, topic, frame_id, is_used):
    source = open_source(write_bag(tmp_path / "bag", make_records(topic, frame_id)))
    assert source.depth_topic == (topic if is_used else "")


def test_tables_and_bag_have_ids_temperatures_and_positions(run_cli, tmp_path):
    bag_path = write_bag(tmp_path / "bag", make_records("/front/depth/image_raw", "front"))
    mask = np.zeros(IMAGE_SIZE[::-1], np.uint8)
    mask[90:] = 255
    cv2.imwrite(str(tmp_path / "body.png"), mask)
    (tmp_path / "rasod.yaml").write_text(
        "/**: {ros__parameters: {detections: true, thermal_kelvin_per_count: 0.01, "
        "reliability_warn: 0.0, check_alignment: false, auto_align: false, "
        f"ignore_mask: {tmp_path / 'body.png'}}}}}"
    )
    output_directory = tmp_path / "out"
    result = run_cli(
        "predict", bag_path, "--out", output_directory, "--params", tmp_path / "rasod.yaml", "--bag"
    )
    assert result.returncode == 0, result.stderr
    with (output_directory / "objects.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["target"] == "1"]
    assert [(row["track_id"], row["z_m"]) for row in rows] == [
        ("1", depth) for depth in ("3.0", "3.0", "", "3.0")
    ]
    for row in rows:
        assert 26 < float(row["temperature_median_c"]) < 31 < float(row["temperature_max_c"]) < 36
        assert float(row["top"]) + float(row["height"]) <= 90
    messages = read_bag(next(output_directory.rglob("metadata.yaml")).parent)
    point = messages["/saliency/target/point"][0].point
    assert (point.x, point.z) == pytest.approx(((float(rows[0]["x"]) - 80) / 160 * 3, 3), abs=1e-3)
    detection = messages["/saliency/detections_3d"][0].detections[0]
    assert detection.id == messages["/saliency/detections"][0].detections[0].id == "1"
    assert detection.bbox.size.y == pytest.approx(float(rows[0]["height"]) / 160 * 3, abs=1e-3)
    assert messages["/saliency/markers"][0].markers[2].text.startswith("target 1 ")
