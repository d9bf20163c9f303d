"""A directory of results that is locked, marked while incomplete, and replaced only as a whole.

`run.json` holds the key of the run and whether it finished. The manifest lists each file before it
is created, so that a later run deletes exactly the files of this one, even after a kill.
"""

import json
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rasod_ros.errors import SettingsError
from rasod_ros.utils.directories import lock_directory, move_files, open_staging_directory
from rasod_ros.utils.files import attribute_os_errors, write_text_atomically
from rasod_ros.utils.output_paths import check_inputs_preserved, check_output_absent

_STATE_FILE_NAME = "run.json"
_MANIFEST_FILE_NAME = "rasod-files.jsonl"


class ResultDirectory:
    """The destination of one run's files. Its methods are thread-safe.

    Attributes:
        errors: The caller sets it to the reasons, if any, why the result is incomplete.
    """

    def __init__(self, directory: Path, staging_directory: Path) -> None:
        self.errors: Collection[str] = ()
        self._directory, self._staging_directory = directory, staging_directory
        self._manifest_lock = threading.Lock()

    def register_file(self, relative_path: str) -> Path:
        """Add `relative_path` to the manifest, and return the path at which to write that file.

        Parent directories are not created.
        """
        with self._manifest_lock:
            _append_to_manifest(self._directory, [relative_path])
        return self._directory / relative_path

    def write_file(self, relative_path: str, content: bytes | memoryview) -> None:
        """Register and write `relative_path`, such that a kill cannot leave it truncated."""
        path = self.register_file(relative_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self._staging_directory / f".{threading.get_ident()}"
        with attribute_os_errors(path, temporary_path):
            temporary_path.write_bytes(content)
            temporary_path.replace(path)


@contextmanager
def open_result_directory(
    directory: Path,
    entry_names: Collection[str],
    input_paths: Iterable[Path | None],
    *,
    run_key: str,
    overwrite: bool,
) -> Iterator[ResultDirectory]:
    """Lock `directory`, and yield the destination of a run that is finished when the block ends.

    A first run writes in place, so an interruption leaves its files, marked as unfinished. Any
    other run is staged, and replaces the previous one at its end. Unrelated files are preserved.

    Args:
        directory: The value of `--out`.
        entry_names: The files and subdirectories that the run creates directly in `directory`.
        input_paths: The files that the command reads.
        run_key: Identifies the inputs and options. An unfinished run with this key is replaced
            even without `overwrite`.
        overwrite: Whether any other existing output may be replaced.

    Raises:
        SettingsError: `directory` is locked, an input would be replaced, output exists, or the
            new result has `errors` and would replace a complete one.
    """
    with lock_directory(directory), open_staging_directory(directory) as staging_directory:
        entry_paths = [directory / name for name in (*entry_names, _STATE_FILE_NAME)]
        previous_names = _read_manifest(directory)
        previous_paths = [directory / name for name in previous_names]
        check_inputs_preserved([*entry_paths, *previous_paths], input_paths)
        previous_state = _read_state(directory)
        is_rerun = previous_state == {"key": run_key, "finished": False}
        existing_path = next(filter(_has_content, [*entry_paths, *previous_paths]), None)
        check_output_absent(existing_path, overwrite=overwrite or is_rerun)
        run_directory = staging_directory if existing_path else directory
        (run_directory / _MANIFEST_FILE_NAME).unlink(missing_ok=True)
        _write_state(run_directory, run_key, is_finished=False)
        result = ResultDirectory(run_directory, staging_directory)
        yield result
        names = _read_manifest(run_directory)
        if existing_path:
            if result.errors and previous_state.get("finished", True):
                raise make_incomplete_result_error(directory, result.errors)
            _write_state(directory, run_key, is_finished=False)
            _append_to_manifest(directory, names - previous_names)
            (staging_directory / _MANIFEST_FILE_NAME).unlink(missing_ok=True)
            move_files(staging_directory, directory)
            _remove_files(directory, previous_names - names)
        write_text_atomically(directory / _MANIFEST_FILE_NAME, _format_manifest(names))
        _write_state(directory, run_key, is_finished=not result.errors)


def is_run_finished(directory: Path, run_key: str) -> bool:
    """Return whether `directory` holds the complete result of the run with `run_key`."""
    return _read_state(directory) == {"key": run_key, "finished": True}


def make_incomplete_result_error(output_path: Path, errors: Collection[str]) -> SettingsError:
    """Build the error for a result with `errors` that was not allowed to replace `output_path`."""
    return SettingsError(
        f"{output_path} was not replaced, because {len(errors)} part(s) of the source were skipped "
        f"(the first: {next(iter(errors))}); repair the source, or choose another --out"
    )


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _read_state(directory: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((directory / _STATE_FILE_NAME).read_bytes()))
    return {}


def _write_state(directory: Path, run_key: str, *, is_finished: bool) -> None:
    state = {"key": run_key, "finished": is_finished}
    write_text_atomically(directory / _STATE_FILE_NAME, json.dumps(state))


def _format_manifest(names: Iterable[str]) -> str:
    return "".join(f"{json.dumps(name)}\n" for name in sorted(names))


def _append_to_manifest(directory: Path, names: Iterable[str]) -> None:
    path = directory / _MANIFEST_FILE_NAME
    with attribute_os_errors(path), path.open("a", encoding="utf-8") as file:
        file.write(_format_manifest(names))


def _read_manifest(directory: Path) -> set[str]:
    """Return the listed paths, without truncated lines and paths that lead out of `directory`."""
    names, real_directory = set(), directory.resolve()
    with suppress(FileNotFoundError), (directory / _MANIFEST_FILE_NAME).open("rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                name = json.loads(line)
                if real_directory in (directory / name).resolve().parents:
                    names.add(name)
    return names


def _remove_files(directory: Path, names: Collection[str]) -> None:
    for name in names:
        (directory / name).unlink(missing_ok=True)
    for parent in {(directory / name).parent for name in names}:
        with suppress(OSError):
            parent.rmdir()
