import subprocess
import sys
from pathlib import Path

import pytest

from rasod_ros.data.images import read_image
from rasod_ros.errors import RasodError, describe_error
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.utils.files import atomic_write, open_line_buffered, write_text_atomically
from rasod_ros.utils.schema import read_yaml


def test_a_write_removes_the_temporary_files_of_killed_processes_only(tmp_path):
    script = (
        "import os, pathlib; from rasod_ros.utils.files import atomic_write\n"
        f"with atomic_write(pathlib.Path({str(tmp_path / 'killed')!r})): os._exit(9)"
    )
    with atomic_write(tmp_path / "live") as live_path:
        live_path.write_text("live")
        assert subprocess.run([sys.executable, "-c", script]).returncode == 9
        assert len(list(tmp_path.iterdir())) == 2
        write_text_atomically(tmp_path / "next", "next")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"live", "next"}


def test_a_full_disk_names_the_file_and_keeps_the_old_content(tmp_path):
    path = tmp_path / "scores.json"
    path.write_text("old")
    with pytest.raises(OSError) as error, atomic_write(path):
        Path("/dev/full").write_text("new")
    assert describe_error(error.value).startswith(f"{path}: No space left on device; free")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(OSError, match="/dev/full"), open_line_buffered(Path("/dev/full")) as file:
        file.write("row\n")


def test_an_oversized_file_is_rejected_by_every_reader(tmp_path):

    path = tmp_path / "run.mcap"
    with path.open("wb") as file:
        file.truncate(2**31 + 1)
    for read_file in (read_yaml, read_image, ModelFile):
        with pytest.raises(RasodError, match="exceeds the limit"):
            read_file(path)
