import numpy as np

from rasod_ros.data.video import VideoWriter
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.sensors.frames import get_stamp_ns
from tests.helpers.bags import SCENE, read_bag
from tests.helpers.images import write_dataset, write_image


def get_stamps_seconds(messages):
    return [get_stamp_ns(message) / 1e9 for message in messages]


def test_dataset_conversion_preserves_pixels_bit_depth_and_masks(run_cli, tmp_path):
    frame = SCENE[9]
    dataset_directory = write_dataset(tmp_path / "yard", [SCENE[0], frame])
    raw_thermal = frame.thermal.astype(np.uint16) + 7000
    write_image(dataset_directory / "T" / f"{frame.stem}.png", raw_thermal)
    process = run_cli("convert", dataset_directory, "--out", tmp_path / "bag", "--rate", 4)
    assert process.returncode == 0
    topics = read_bag(tmp_path / "bag")
    assert np.array_equal(decode_image_message(topics["/rgb/image_raw"][1]), frame.rgb)
    assert np.array_equal(decode_image_message(topics["/thermal/image_raw"][1]), raw_thermal)
    assert np.array_equal(decode_image_message(topics["/mask"][1]) > 0, frame.mask)
    assert all(get_stamps_seconds(messages) == [1, 1.25] for messages in topics.values())


def test_video_conversion_preserves_frame_rate(run_cli, tmp_path):
    video_path = tmp_path / "video.mp4"
    with VideoWriter(video_path, 20) as writer:
        for index in range(3):
            writer.write_frame(SCENE[index].rgb)
    source_arguments = ("--rgb", video_path, "--thermal", video_path)
    assert run_cli("convert", *source_arguments, "--out", tmp_path / "bag").returncode == 0
    assert get_stamps_seconds(read_bag(tmp_path / "bag")["/thermal/image_raw"]) == [1, 1.05, 1.1]


def test_output_is_replaced_only_with_overwrite_and_without_unrelated_files(run_cli, tmp_path):
    command = ("convert", write_dataset(tmp_path / "yard", [SCENE[0]]), "--out", tmp_path / "bag")
    assert run_cli(*command).returncode == 0
    assert run_cli(*command).returncode == 1
    assert run_cli(*command, "--overwrite").returncode == 0
    unrelated_path = tmp_path / "bag" / "field_0.mcap"
    unrelated_path.write_text("user data")
    assert run_cli(*command, "--overwrite").returncode == 1
    assert unrelated_path.exists()
