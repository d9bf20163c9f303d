import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rasod_ros.utils import cache
from rasod_ros.utils.cache import CacheEntry, compute_cache_key


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def make_entry(key):
    return CacheEntry("engine", key, source_paths=())


def test_content_is_created_once():
    assert make_entry(1).read_or_create(lambda: b"first") == b"first"
    assert make_entry(1).read_or_create(lambda: b"second") == b"first"


def test_file_with_another_key_is_a_cache_miss():
    entry, other_entry = make_entry("10.3"), make_entry("11.0")
    other_entry.write(b"other")
    assert entry.read() is None
    other_entry.path.rename(entry.path)
    assert entry.read() is None


def test_entry_depends_on_source_content_and_not_on_install_path(tmp_path, monkeypatch):
    paths = []
    for index, source_code in enumerate(("VERSION = 1", "VERSION = 1", "VERSION = 2")):
        module_path = tmp_path / str(index) / "network" / "optimization" / "passes.py"
        module_path.parent.mkdir(parents=True)
        module_path.write_text(source_code)
        monkeypatch.setattr(cache, "PACKAGE_DIRECTORY", tmp_path / str(index))
        paths.append(CacheEntry("onnx", source_paths=("network",)).path)
    assert paths[0] == paths[1] != paths[2]


def test_missing_source_path_raises_file_not_found():
    with pytest.raises(FileNotFoundError):
        compute_cache_key(source_paths=("missing_package",))


@pytest.mark.parametrize("truncated_length", [0, 10, 32, -1])
def test_truncated_file_is_recreated(truncated_length):
    entry = make_entry(1)
    entry.write(b"original")
    entry.path.write_bytes(entry.path.read_bytes()[:truncated_length])
    assert entry.read_or_create(lambda: b"recreated") == b"recreated"
    assert entry.read() == b"recreated"


def test_concurrent_writes_are_atomic():
    entry, contents = make_entry(1), [bytes([index]) * 500_000 for index in range(8)]

    def write_and_read_entry(content):
        entry.write(content)
        return entry.read()

    with ThreadPoolExecutor(4) as executor:
        assert all(actual in contents for actual in executor.map(write_and_read_entry, contents))
    assert list(entry.path.parent.iterdir()) == [entry.path]


def test_unwritable_cache_is_bypassed_with_warning(cache_home, caplog):
    # A regular file at the directory's path blocks writes even for the root user.
    cache_home.touch()
    assert make_entry(1).read_or_create(lambda: b"created") == b"created"
    assert "XDG_CACHE_HOME" in caplog.text


def test_least_recently_used_entry_is_evicted(monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    used_entry, unused_entry, new_entry = map(make_entry, range(3))
    for mtime, entry in enumerate((used_entry, unused_entry)):
        entry.write(bytes(1000))
        os.utime(entry.path, (mtime, mtime))
    unrelated_file = used_entry.path.with_name("notes.txt")
    unrelated_file.write_bytes(bytes(5000))
    used_entry.read()
    new_entry.write(bytes(1000))
    assert set(new_entry.path.parent.iterdir()) == {used_entry.path, new_entry.path, unrelated_file}
