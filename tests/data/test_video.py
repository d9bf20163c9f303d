import av
import numpy as np
import PIL.Image
import pytest
import tifffile

from rasod_ros.data.factory import open_source
from rasod_ros.data.source import SourceSelection
from rasod_ros.data.video import VideoReader, VideoWriter
from rasod_ros.errors import SourceError


def write_ramp_video(path, frame_count, rate_hz):
    """Write a video whose brightness is 200 times the time in seconds."""
    with VideoWriter(path, rate_hz) as writer:
        for index in range(frame_count):
            writer.write_frame(np.full((48, 64, 3), 200 * index // rate_hz, np.uint8))
    return path


def test_videos_of_different_rates_are_paired_by_time(tmp_path):
    rgb_path = write_ramp_video(tmp_path / "rgb.mp4", 28, 30)
    thermal_path = write_ramp_video(tmp_path / "thermal.mp4", 10, 10)
    frames = list(open_source(rgb_path=rgb_path, thermal_path=thermal_path))
    assert len(frames) == 28
    assert all(abs(frame.rgb.mean() - frame.thermal.mean()) < 14 for frame in frames)
    assert frames[0].thermal.ndim == 2


def test_time_range_and_stride_select_video_frames(tmp_path):
    source = open_source(
        rgb_path=write_ramp_video(tmp_path / "rgb.mp4", 10, 10),
        selection=SourceSelection(start_seconds=0.2, end_seconds=0.7, stride=2),
    )
    expected = [(f"00000{index}", index / 10) for index in (2, 4, 6)]
    assert [(frame.stem, frame.time_seconds) for frame in source] == expected
    assert (len(source), source.rate_hz, source.read_errors) == (3, 5, [])
    assert source.start_time - source.origin_time == pytest.approx(0.2)


def test_invalid_video_error_names_file(tmp_path):
    (tmp_path / "notes.mp4").write_text("no")
    with pytest.raises(SourceError, match=r"notes\.mp4"):
        open_source(rgb_path=tmp_path / "notes.mp4")


def test_written_video_is_h264_in_a_plain_mp4_with_even_dimensions(tmp_path):
    with VideoWriter(tmp_path / "video.mp4", 29.97) as writer:
        for _ in range(15):
            writer.write_frame(np.full((47, 63, 3), (200, 90, 30), np.uint8))
    with av.open(tmp_path / "video.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.format.name, stream.frames) == (
            "h264",
            "yuv420p",
            15,
        )
    *_, image = VideoReader(tmp_path / "video.mp4")
    assert np.abs(image - np.full((48, 64, 3), (30, 90, 200))).max() <= 4


def test_unfinished_video_is_readable_up_to_its_last_keyframe(tmp_path):
    with VideoWriter(tmp_path / "video.mp4", 30) as writer:
        for index in range(30):
            writer.write_frame(np.full((48, 64, 3), index, np.uint8))
        assert len(list(VideoReader(tmp_path / "video.mp4"))) >= 24


@pytest.mark.parametrize("suffix", [".avi", ".mp4", ".ts"])
def test_video_with_reordered_frames_yields_frames_in_order(tmp_path, suffix):
    with av.open(tmp_path / f"rgb{suffix}", "w") as container:
        stream = container.add_stream("libx264", 30, width=64, height=48)
        for index in range(12):
            image = np.full((48, 64, 3), 100, np.uint8)
            image[:8, : 4 * index] = 250
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode(None))
    frames = list(open_source(rgb_path=tmp_path / f"rgb{suffix}"))
    assert [round((frame.rgb[3, :, 0] > 175).sum() / 4) for frame in frames] == list(range(12))
    assert [frame.time_seconds for frame in frames] == pytest.approx(np.arange(12) / 30)


def write_counts_video(path, indices):
    """Write a 16-bit video at 30 Hz that has only the frames at `indices`: 7000 plus the index."""
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 30, width=16, height=8, pix_fmt="gray16le")
        for index in indices:
            frame = av.VideoFrame.from_ndarray(np.full((8, 16), 7000 + index, "u2"), "gray16le")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    "indices",
    [[*range(10), *range(25, 40)], range(15, 40), range(20)],
    ids=["gap", "late", "short"],
)
def test_16_bit_video_is_paired_by_its_timestamps(tmp_path, indices):
    source = open_source(
        rgb_path=write_ramp_video(tmp_path / "rgb.mp4", 38, 30),
        thermal_path=write_counts_video(tmp_path / "thermal.mkv", indices),
    )
    counts = [None if frame.thermal is None else frame.thermal[0, 0] for frame in source]
    assert counts == [7000 + index if index in indices else None for index in range(38)]
    assert source.read_errors == []


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_truncated_video_is_reported(tmp_path, suffix):
    path = write_counts_video(tmp_path / f"thermal{suffix}", range(600))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = open_source(thermal_path=path)
    frame_count = len(list(source))
    assert source.read_errors == [f"{path} ends after {frame_count} of its 600 frames"]


@pytest.mark.parametrize("suffix", [".png", ".webp"])
@pytest.mark.parametrize("is_dataset", [False, True])
def test_multi_frame_image_files_yield_every_frame(tmp_path, is_dataset, suffix):
    rgb_path, thermal_path = tmp_path / f"a_rgb{suffix}", tmp_path / "a_ir.tif"
    first_image, *other_images = (
        PIL.Image.new("RGB", (16, 8), (index, 0, 0)) for index in range(5)
    )
    first_image.save(rgb_path, save_all=True, append_images=other_images, lossless=True)
    tifffile.imwrite(thermal_path, 7000 + np.indices((5, 8, 16), "u2")[0])
    paths = (
        {"path": tmp_path} if is_dataset else {"rgb_path": rgb_path, "thermal_path": thermal_path}
    )
    source = open_source(**paths, selection=SourceSelection(stride=2))
    values = {frame.stem: (frame.rgb[0, 0, 0], frame.thermal[0, 0]) for frame in source}
    assert (len(source), list(values.values())) == (3, [(0, 7000), (2, 7002), (4, 7004)])
