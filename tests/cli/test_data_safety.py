"""Guarantees that hold across commands: inputs and old results survive, and gates need all data."""

import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rasod_ros.data.video import VideoWriter
from rasod_ros.utils.cache import CacheEntry
from rasod_ros.utils.resources import get_resource_path
from tests.helpers.bags import SCENE, get_storage_path, make_scene_messages, write_bag
from tests.helpers.images import write_dataset

SMALL_INPUT = ("--input-size", 64)


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(tmp_path / "set", [SCENE[20], SCENE[200]])
    shutil.copytree("set/GT", "maps/saliency")
    write_bag(tmp_path / "bag", make_scene_messages(6))
    Path("node.yaml").write_text("/**: {ros__parameters: {alignment: rig.yaml}}")
    Path("rig.yaml").write_text("homography: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def get_first_file(directory):
    return min(Path(directory).iterdir())


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("eval bag --report {storage}", "is an input"),
        ("eval bag --json set/../bag/metadata.yaml", "is an input"),
        ("eval set --markdown set/T/{stem}.png --stride 2", "is an input"),
        ("eval set --predictions maps --json maps/saliency/{stem}.png", "is an input"),
        ("eval set --params-file node.yaml --json rig.yaml", "is an input"),
        ("eval set --json out.txt --markdown ./out.txt", "two outputs"),
        ("eval set --json set", "holds the input"),
        ("bench --params-file node.yaml --json node.yaml", "is an input"),
        ("demo --rgb rig.yaml --out rig.yaml", "is an input"),
        ("export --model model.onnx --out model.onnx", "is an input"),
        ("align bag --out bag/metadata.yaml", "is an input"),
        ("predict --rgb maps/saliency --out maps --input-size 64", "holds the input"),
    ],
)
def test_an_output_is_never_an_input_or_another_output(run_cli, command, expected_message):
    Path("model.onnx").symlink_to(get_resource_path("models/lite.onnx"))
    expected_files = read_files()
    command = command.format(storage=get_storage_path(Path("bag")), stem=SCENE[200].stem)
    process = run_cli(*command.split(), "--overwrite")
    assert process.returncode == 1 and expected_message in process.stderr
    assert read_files() == expected_files


def test_an_incomplete_conversion_keeps_the_old_bag(run_cli):
    assert run_cli("convert", "set", "--out", "out").returncode == 0
    for path in Path("set/T").iterdir():
        path.write_text("not an image")
        expected_files = read_files()
        assert run_cli("convert", "set", "--out", "out", "--overwrite").returncode == 1
        assert read_files() == expected_files


def test_overwrite_removes_a_stale_video_and_bag(run_cli):
    command = ("predict", "set", "--out", "out", "--overwrite", *SMALL_INPUT)
    for options in (["--bag", "--video"], ["--bag"]):
        assert run_cli(*command, *options).returncode == 0
    assert Path("out/bag/bag.mcap").exists() and not Path("out/annotated.mp4").exists()
    assert run_cli(*command).returncode == 0
    assert not Path("out/bag").exists()


def truncate_bag():
    path = get_storage_path(Path("bag"))
    path.write_bytes(path.read_bytes()[:250_000])
    return ["bag"]


def remove_thermal_image():
    get_first_file("set/T").unlink()
    return ["set"]


def remove_mask():
    get_first_file("set/GT").unlink()
    return ["set"]


def write_unequal_videos():
    for name, frame_count in (("rgb.mp4", 2), ("thermal.mp4", 10)):
        with VideoWriter(Path(name), 10) as writer:
            for index in range(frame_count):
                writer.write_frame(SCENE[index].rgb)
    return ["--rgb", "rgb.mp4", "--thermal", "thermal.mp4"]


@pytest.mark.parametrize(
    "make_incomplete_source",
    [truncate_bag, remove_thermal_image, remove_mask, write_unequal_videos],
)
def test_an_incomplete_source_fails_a_threshold(run_cli, make_incomplete_source):
    command = ("eval", *make_incomplete_source(), "--fail-under", "target_share=0", *SMALL_INPUT)
    process = run_cli(*command)
    assert process.returncode == 1 and "needs complete sources" in process.stderr
    assert run_cli(*command, "--allow-incomplete").returncode == 0


def test_thumbnails_are_stored_only_for_a_report_and_are_private(run_cli):
    cache_directory = CacheEntry("evaluation", source_paths=()).path.parent
    for options, expects_thumbnails in (([], False), (["--report", "report.html"], True)):
        old_paths = set(cache_directory.glob("evaluation-*"))
        assert run_cli("eval", "bag", *options, *SMALL_INPUT).returncode == 0
        (entry_path,) = set(cache_directory.glob("evaluation-*")) - old_paths
        assert (b"JFIF" in entry_path.read_bytes()) == expects_thumbnails
    for path in (entry_path, Path("report.html")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_terminal_escapes_in_names_are_replaced():
    Path("set/RGB/\x1b[31mlog.png").touch()
    get_first_file("set/T").write_text("not an image")
    source = Path("set").rename("\x1b[31merror")
    command = [sys.executable, "-m", "rasod_ros", "convert", source, "--out", "\x1b[31mstdout"]
    process = subprocess.run(command, capture_output=True, text=True)
    output = process.stdout + process.stderr
    assert "\x1b" not in output
    assert all(f"?[31m{name}" in output for name in ("log", "error", "stdout"))
