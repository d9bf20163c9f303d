import csv
import json
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from rasod_ros import Detector
from rasod_ros.data.bag.files import find_bags
from rasod_ros.data.bag.messages import get_header
from rasod_ros.data.bag.reader import BagReader
from rasod_ros.data.images import read_image
from rasod_ros.data.video import VideoReader
from rasod_ros.imaging.camera_model import CameraModel, CameraModels
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.runtime.result import convert_to_uint8
from tests.helpers.bags import (
    EPOCH_SECONDS,
    SCENE,
    make_camera_info,
    make_scene_messages,
    read_bag,
    write_bag,
)
from tests.helpers.images import compute_iou, write_dataset, write_image

SMALL_INPUT = ("--input-size", 64)


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_saliency_maps(output_directory):
    return [read_image(path) for path in sorted((output_directory / "saliency").glob("*.png"))]


def test_dataset_output_matches_the_detector(run_cli, dataset_directory, detector, tmp_path):
    output_directory = tmp_path / "out"
    assert run_cli("predict", dataset_directory, "--out", output_directory).returncode == 0
    frame_rows = read_csv_rows(output_directory / "frames.csv")
    object_rows = read_csv_rows(output_directory / "objects.csv")
    assert len(frame_rows) == 4
    for frame_row in frame_rows:
        file_name = f"{frame_row['stem']}.png"
        rgb, thermal, mask = (
            read_image(dataset_directory / name / file_name) for name in ("RGB", "T", "GT")
        )
        result = detector(rgb, thermal)
        for map_name in ("saliency", "uncertainty"):
            saved_map = read_image(output_directory / map_name / file_name)
            assert np.array_equal(saved_map, convert_to_uint8(getattr(result, map_name)))
        assert compute_iou(result.saliency, mask > 0) > 0.5
        rgb_reliability = float(frame_row["rgb_reliability"])
        assert rgb_reliability == pytest.approx(result.reliability.rgb, abs=1e-4)
        (target_row,) = (
            row for row in object_rows if row["stem"] == frame_row["stem"] and row["target"] == "1"
        )
        assert float(target_row["x"]) == pytest.approx(np.nonzero(mask)[1].mean(), abs=15)
        assert target_row["x"] == frame_row["target_x"]


def test_single_raw_thermal_image_is_processed_and_formula_stem_is_escaped(run_cli, tmp_path):
    path = write_image(tmp_path / '=SUM(1,"2").tiff', SCENE[0].thermal.astype(np.uint16) + 7000)
    assert run_cli("predict", "--thermal", path, "--out", tmp_path, *SMALL_INPUT).returncode == 0
    (row,) = read_csv_rows(tmp_path / "frames.csv")
    assert (row["stem"], row["rgb_reliability"]) == ("'" + path.stem, "0.0")
    assert read_saliency_maps(tmp_path)[0].shape == (120, 160)


def test_overwrite_is_required_and_preserves_unrelated_files(run_cli, dataset_directory, tmp_path):
    arguments = ("predict", dataset_directory, "--out", tmp_path / "out", *SMALL_INPUT)
    unrelated_path = write_image(tmp_path / "out/saliency/unrelated.png", SCENE[0].thermal)
    process = run_cli(*arguments)
    assert process.returncode == 1
    assert "--overwrite" in process.stderr
    assert run_cli(*arguments, "--overwrite").returncode == 0
    assert run_cli(*arguments, "--overwrite", "--stride", 4).returncode == 0
    assert unrelated_path.exists()
    assert len(read_saliency_maps(tmp_path / "out")) == 2


def test_bag_input_produces_video_and_output_topics(run_cli, tmp_path):
    camera_info, messages = make_camera_info((-0.3, 0.1, 0, 0, 0)), make_scene_messages(4)
    info_entry = ("/front/color/camera_info", EPOCH_SECONDS, camera_info)
    bag_path, output_directory = (
        write_bag(tmp_path / "run", [info_entry, *messages]),
        tmp_path / "out",
    )
    alignment_path, parameters_path = tmp_path / "align.yaml", tmp_path / "node.yaml"
    alignment_path.write_text("homography: [[1, 0, 5], [0, 1, -3], [0, 0, 1]]")
    parameters_path.write_text(
        "/**: {ros__parameters: {detections: true, sync: message_filters, use_sim_time: true}}"
    )
    process = run_cli(
        *("predict", bag_path, "--out", output_directory, "--video"),
        *("--bag-topic", "default", "--bag-topic", "/saliency/uncertainty/r*"),
        *("--params-file", parameters_path, "--alignment", alignment_path, "--undistort"),
    )
    assert process.returncode == 0, process.stderr

    camera_models = CameraModels(CameraModel.from_camera_info(camera_info))
    detector = Detector(alignment=alignment_path)
    expected = detector(SCENE[0].rgb, SCENE[0].thermal, lenses=camera_models)
    saved_maps = read_saliency_maps(output_directory)
    assert np.array_equal(saved_maps[0], convert_to_uint8(expected.saliency))
    video_frames = VideoReader(output_directory / "annotated.mp4")
    assert [frame.shape for frame in video_frames] == [(120, 160, 3)] * 4
    topics = read_bag(output_directory / "bag")
    assert np.array_equal(
        list(map(decode_image_message, topics["/saliency/compressed"])), saved_maps
    )
    assert not {"/saliency", "/saliency/overlay", "/saliency/modality_weight"} & topics.keys()
    rgb = decode_image_message(topics["/rgb/image_raw/compressed"][0])
    assert np.abs(rgb.astype(int) - SCENE[0].rgb).mean() < 8
    assert len(topics["/thermal/image_raw/compressed"]) == 4
    reliability = topics["/saliency/reliability/rgb"][0].data
    assert reliability == pytest.approx(expected.reliability.rgb)
    rgb_headers = [get_header(message) for _, _, message in messages[::2]]
    for name in (
        "uncertainty/rgb",
        "overlay/compressed",
        "reliability",
        "target",
        "detections",
        "camera_info",
    ):
        assert [get_header(message) for message in topics[f"/saliency/{name}"]] == rgb_headers
    bounding_box = topics["/saliency/detections"][0].detections[0].bbox
    assert bounding_box.size_y == pytest.approx(expected.objects[0].box[3])
    assert topics["/saliency/target"][0].vector.x < 0
    assert not topics["/saliency/camera_info"][0].d.any()
    assert "rasod: thermal" in [status.name for status in topics["/diagnostics"][0].status]


def test_batch_continues_after_invalid_bag_and_skips_finished_sources(run_cli, tmp_path):
    input_directory, output_directory = tmp_path / "bags", tmp_path / "out"
    for name in ("a", "c"):
        write_bag(input_directory / name, make_scene_messages(3), "ros1")
    (input_directory / "b.bag").write_text("not a bag")
    arguments = ("predict", input_directory, "--out", output_directory, *SMALL_INPUT)
    process = run_cli(*arguments)
    assert process.returncode == 1
    assert "1 of 3 sources failed: b" in process.stderr

    mtime_ns = (output_directory / "c/frames.csv").stat().st_mtime_ns
    (input_directory / "b.bag").unlink()
    write_bag(input_directory / "b", make_scene_messages(2), "ros1")
    assert run_cli(*arguments).returncode == 0
    assert [len(read_saliency_maps(output_directory / name)) for name in "abc"] == [3, 2, 3]
    assert (output_directory / "c/frames.csv").stat().st_mtime_ns == mtime_ns
    assert run_cli(*arguments, "--degrade", "noise").returncode == 1


def test_datasets_with_equal_names_get_separate_directories(run_cli, tmp_path):
    roots = [write_dataset(tmp_path / name / "Test", [SCENE[0]]) for name in ("a", "b")]
    assert run_cli("predict", *roots, "--out", tmp_path / "out", *SMALL_INPUT).returncode == 0
    assert all(read_saliency_maps(tmp_path / "out" / name / "Test") for name in ("a", "b"))


@pytest.mark.parametrize(
    ("signal_number", "max_lost_bag_frames", "max_lost_video_frames"),
    # SIGKILL discards the unflushed 1 MiB MCAP chunk, and FFmpeg's output buffer.
    [(signal.SIGINT, 0, 0), (signal.SIGKILL, 8, 100)],
    ids=["SIGINT", "SIGKILL"],
)
def test_interrupted_run_leaves_readable_output(
    tmp_path, signal_number, max_lost_bag_frames, max_lost_video_frames
):
    min_row_count = max(2 * max_lost_video_frames, 20)
    cycle = make_scene_messages(30)
    messages = [
        (topic, log_seconds + cycle_index, message)
        for cycle_index in range(30)
        for topic, log_seconds, message in cycle
    ]
    bag_path, output_directory = write_bag(tmp_path / "run", messages), tmp_path / "out"
    frames_path = output_directory / "frames.csv"
    arguments = ["predict", bag_path, "--out", output_directory, "--video", *SMALL_INPUT]
    # A kill loses one MCAP chunk of 1 MiB, which `max_lost_bag_frames` converts for raw images.
    arguments += ["--bag-topic", "*"]
    command = [sys.executable, "-m", "rasod_ros", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not frames_path.exists() or frames_path.read_bytes().count(b"\n") <= min_row_count:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]

    rows = read_csv_rows(frames_path)
    assert min_row_count <= len(rows) < 900
    assert all(None not in row.values() for row in rows)
    for row in rows:
        assert cv2.imread(str(output_directory / "saliency" / f"{row['stem']}.png")) is not None
    reader = BagReader(*find_bags(output_directory / "bag"))
    assert reader.topics["/saliency/compressed"].message_count >= len(rows) - max_lost_bag_frames
    assert bool(reader.read_errors) == (signal_number == signal.SIGKILL)
    video_frame_count = sum(1 for _ in VideoReader(output_directory / "annotated.mp4"))
    assert video_frame_count >= len(rows) - max_lost_video_frames
    assert json.loads((output_directory / "run.json").read_text())["finished"] is False
