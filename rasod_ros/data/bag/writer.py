"""Writing of MCAP bags."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from rasod_ros.data.bag.files import METADATA_FILE_NAME
from rasod_ros.data.bag.messages import get_typestore, serialize_message
from rasod_ros.errors import SettingsError
from rasod_ros.utils.directories import STAGING_DIRECTORY_NAME
from rasod_ros.utils.files import attribute_os_errors


class BagWriter:
    """A context manager that writes metadata.yaml and one MCAP file to `directory`.

    `directory` must be absent or empty. The bag is finalized on exit, also after an exception.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with suppress(FileNotFoundError):
            directory.rmdir()
        # Version 9 stores QoS profiles in a format that Humble cannot read.
        self._writer = Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> "BagWriter":
        with attribute_os_errors(self._directory):
            self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        with attribute_os_errors(self._directory):
            self._writer.close()

    def write_message(self, topic: str, message: Any, log_time_ns: int) -> None:
        """Append a rosbags `message` to `topic`, whose first message determines its type."""
        with attribute_os_errors(self._directory):
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, message.__msgtype__, typestore=get_typestore()
                )
            self._writer.write(self._connections[topic], log_time_ns, serialize_message(message))


def get_bag_file_names(directory_name: str) -> tuple[str, str]:
    """Return the names of the files that `BagWriter` creates in `directory_name`."""
    return f"{directory_name}.mcap", METADATA_FILE_NAME


def check_bag_replaceable(directory: Path) -> None:
    """Raise `SettingsError` if `directory` holds a file that `BagWriter` does not write."""
    if not directory.exists():
        return
    expected_names = {*get_bag_file_names(directory.resolve().name), STAGING_DIRECTORY_NAME}
    if not directory.is_dir() or not {path.name for path in directory.iterdir()} <= expected_names:
        raise SettingsError(
            f"{directory} is not a bag written by rasod and is not replaced; choose another name"
        )
