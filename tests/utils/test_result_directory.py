import pytest

from rasod_ros.errors import SettingsError
from rasod_ros.utils.result_directory import is_run_finished, open_result_directory


def write_run(directory, key, names, *, overwrite=False, interrupt=False, errors=(), inputs=()):
    with open_result_directory(
        directory, ["maps"], inputs, run_key=key, overwrite=overwrite
    ) as result:
        for name in names:
            result.write_file(name, key.encode())
        result.errors = errors
        if interrupt:
            raise KeyboardInterrupt


def read_files(directory):
    paths = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_the_old_result_stays_until_the_new_one_is_complete(tmp_path):
    write_run(tmp_path, "old", ["maps/a", "maps/b"])
    expected = read_files(tmp_path)
    with pytest.raises(SettingsError, match="--overwrite"):
        write_run(tmp_path, "new", ["maps/a"])
    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path, "new", ["maps/a"], overwrite=True, interrupt=True)
    with pytest.raises(SettingsError, match="was not replaced"):
        write_run(tmp_path, "new", ["maps/a"], overwrite=True, errors=["b is corrupt"])
    assert read_files(tmp_path) == expected


def test_an_interrupted_run_is_marked_and_its_rerun_removes_only_its_files(tmp_path):
    directory, reference_directory = tmp_path / "out", tmp_path / "reference"
    with pytest.raises(KeyboardInterrupt):
        write_run(directory, "key", ["maps/a", "maps/stale\n", "bag/stale"], interrupt=True)
    assert not is_run_finished(directory, "key")
    (directory / "maps/unrelated").write_text("user")
    for path in (directory, reference_directory):
        write_run(path, "key", ["maps/a"])
    assert read_files(directory) == read_files(reference_directory) | {"maps/unrelated": b"user"}
    assert is_run_finished(directory, "key") and not (directory / "bag").exists()


def test_a_live_run_locks_its_directory(tmp_path):
    with open_result_directory(tmp_path, [], [], run_key="key", overwrite=False) as result:
        with pytest.raises(SettingsError, match="in use"):
            write_run(tmp_path, "key", ["maps/a"], overwrite=True)
        result.write_file("maps/b", b"")
    assert is_run_finished(tmp_path, "key")


@pytest.mark.parametrize("name", ["maps/a", "bag/a"])
def test_an_input_is_neither_replaced_nor_removed_as_stale(tmp_path, name):
    write_run(tmp_path, "old", [name])
    with pytest.raises(SettingsError, match="input"):
        write_run(tmp_path, "new", ["maps/a"], overwrite=True, inputs=[tmp_path / name])


def test_a_manifest_cannot_remove_files_outside_its_directory(tmp_path):
    directory, outside_path = tmp_path / "out", tmp_path / "outside"
    write_run(directory, "old", ["maps/a"])
    outside_path.touch()
    (directory / "rasod-files.jsonl").write_text(f'"../outside"\n"{outside_path}"\n"trunc')
    write_run(directory, "new", ["maps/a"], overwrite=True)
    assert outside_path.exists()
