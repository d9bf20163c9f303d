"""Reading of a bag in any storage format as one stream of records."""

import logging
import shutil
import statistics
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from tqdm import tqdm

from rasod_ros.data.bag import recovery
from rasod_ros.data.bag.files import BagFiles, get_storage_format
from rasod_ros.data.bag.messages import CAMERA_INFO_TYPE, IMAGE_MESSAGE_TYPES, Record
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.video_decoding import is_video_packet
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND

logger = logging.getLogger(__name__)

MAX_TIME_NS = 2**63 - 1
_RECOVERY_FUNCTIONS = {
    "mcap": recovery.recover_mcap_records,
    "db3": recovery.recover_sqlite_records,
    "bag": recovery.recover_ros1_records,
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The first messages of these types are sampled when the bag is opened.
_SAMPLED_TYPES = (*IMAGE_MESSAGE_TYPES, CAMERA_INFO_TYPE)
_MAX_SAMPLE_COUNT = 12


@dataclass
class TopicInfo:
    """A topic's summary. Only image and CameraInfo topics have samples."""

    name: str
    message_type: str
    message_count: int = 0
    first_record: Record | None = None
    sample_times_ns: list[int] = field(default_factory=list)
    """The log times of the first messages."""

    def add_sample(self, record: Record) -> None:
        """Store the log time of `record`, and the record itself if it is the first."""
        if self.message_type in _SAMPLED_TYPES and len(self.sample_times_ns) < _MAX_SAMPLE_COUNT:
            self.first_record = self.first_record or record
            self.sample_times_ns.append(record.log_time_ns)

    @property
    def is_video(self) -> bool:
        """Whether the first message is a packet of an inter-frame codec."""
        if self.first_record is None or self.message_type not in IMAGE_MESSAGE_TYPES:
            return False
        try:
            return is_video_packet(self.first_record.deserialize_message())
        except FrameError:
            return False

    @property
    def initial_rate_hz(self) -> float:
        """The median rate of the sampled messages, or 0 if it is undefined."""
        intervals_ns = [later - earlier for earlier, later in pairwise(self.sample_times_ns)]
        interval_ns = statistics.median(intervals_ns or [0])
        return NANOSECONDS_PER_SECOND / interval_ns if interval_ns > 0 else 0.0


@dataclass
class _StorageFile:
    """One file of a bag, with the log times of its first and last messages."""

    name: str
    path: Path
    has_index: bool = True
    start_ns: int = MAX_TIME_NS
    end_ns: int = 0


class BagReader:
    """Reads the storage files in `files`, and recovers the messages of corrupt ones.

    An unreadable part is skipped, logged once and added to `read_errors`. `start_ns` and `end_ns`
    are the log times of the first and last messages.

    Raises:
        SourceError: No message is readable, or files grouped by name overlap in time.
    """

    def __init__(self, files: BagFiles) -> None:
        self.files, self.name = files, files.name
        self.topics: dict[str, TopicInfo] = {}
        self._read_errors = dict.fromkeys(files.read_errors)
        self._is_open = False
        self._storage_files = [self._open_storage_file(path) for path in files.storage_paths]
        if not any(topic.message_count for topic in self.topics.values()):
            reason = self.read_errors[-1] if self.read_errors else "nothing was recorded"
            raise SourceError(f"{files.path} has no message that can be read: {reason}")
        self._check_file_order()
        self.start_ns = min(file.start_ns for file in self._storage_files)
        self.end_ns = max(file.end_ns for file in self._storage_files)
        self._is_open = True
        for error in self.read_errors:
            logger.warning("%s: %s; %.1f s can be read", self.name, error, self.duration_seconds)

    @property
    def read_errors(self) -> list[str]:
        """One message for each missing or corrupt part found so far, without duplicates."""
        return list(self._read_errors)

    @property
    def duration_seconds(self) -> float:
        """The time from the first message to the last."""
        return self.get_elapsed_seconds(self.end_ns)

    def get_elapsed_seconds(self, log_time_ns: int) -> float:
        """Return the time from the first message to `log_time_ns`."""
        return (log_time_ns - self.start_ns) / NANOSECONDS_PER_SECOND

    def report_read_error(self, message: str) -> None:
        """Add `message` to `read_errors`, and log it if it is new."""
        if self._is_open and message not in self._read_errors:
            logger.warning("%s: %s", self.name, message)
        self._read_errors[message] = None

    def iter_records(
        self, topics: Collection[str], start_ns: int = 0, stop_ns: int = MAX_TIME_NS
    ) -> Iterator[Record]:
        """Yield the records of `topics` in [start_ns, stop_ns), with non-decreasing log times."""
        latest_ns = 0
        for file in self._storage_files:
            if file.start_ns < stop_ns and file.end_ns >= start_ns:
                for record in self._read_file(file, topics, start_ns, min(stop_ns, MAX_TIME_NS)):
                    latest_ns = max(latest_ns, record.log_time_ns)
                    yield replace(_decompress_record(record), log_time_ns=latest_ns)

    def iter_messages(
        self, topics: Collection[str], start_ns: int = 0, stop_ns: int = MAX_TIME_NS
    ) -> Iterator[tuple[Record, Any]]:
        """Yield each record of `topics` with its message, skipping corrupt messages."""
        for record in self.iter_records(topics, start_ns, stop_ns):
            try:
                yield record, record.deserialize_message()
            except FrameError as error:
                self.report_read_error(str(error))

    def _check_file_order(self) -> None:
        for previous, file in pairwise(file for file in self._storage_files if file.end_ns):
            overlap_ns = previous.end_ns - file.start_ns
            if file.start_ns <= previous.start_ns or overlap_ns > NANOSECONDS_PER_SECOND:
                reason = f"{file.name} starts before the end of {previous.name}"
                if self.files.is_grouped_by_name:
                    raise SourceError(f"{reason}, so they are not one recording; name each file")
                self.report_read_error(f"{reason}, so its times and outages are incorrect")

    def _read_file(
        self, file: _StorageFile, topics: Collection[str], start_ns: int, stop_ns: int
    ) -> Iterator[Record]:
        """Read through the index; if that fails, resume by scanning the file sequentially."""
        yielded_counts: Counter[str] = Counter()
        if file.has_index:
            try:
                with _create_rosbags_reader(file.path) as reader:
                    for record in _iter_indexed_records(reader, topics, start_ns, stop_ns):
                        yielded_counts[record.topic] += 1
                        yield record
                return
            # rosbags propagates any exception of its decompressors and of SQLite.
            except Exception:
                logger.debug("scanning %s sequentially", file.path, exc_info=True)
        for record in self._recover_records(file):
            if record.topic in topics and start_ns <= record.log_time_ns < stop_ns:
                yielded_counts[record.topic] -= 1
                if yielded_counts[record.topic] < 0:
                    yield record
            elif record.log_time_ns > stop_ns + NANOSECONDS_PER_SECOND:
                return

    def _recover_records(self, file: _StorageFile) -> Iterator[Record]:
        recover = _RECOVERY_FUNCTIONS[get_storage_format(file.path)]
        return recover(file.path, lambda error: self.report_read_error(f"{file.name} {error}"))

    def _open_storage_file(self, path: Path) -> _StorageFile:
        """Add the topics of `path` to `topics`, from its index or else from a full scan."""
        readable_path = self._decompress_file(path) if path.suffix == ".zstd" else path
        file = _StorageFile(path.name, readable_path)
        try:
            file.has_index = not recovery.has_write_ahead_log(file.path) and self._load_index(file)
        except Exception:
            logger.debug("%s has no usable index", path, exc_info=True)
            file.has_index = False
        records = () if file.has_index else self._recover_records(file)
        for record in tqdm(records, f"scanning {file.name}", leave=False, disable=None, delay=1):
            self._update_topic(record.topic, record.message_type, 1, [record])
            file.start_ns = min(file.start_ns, record.log_time_ns)
            file.end_ns = max(file.end_ns, record.log_time_ns)
        return file

    def _load_index(self, file: _StorageFile) -> bool:
        """Read the topics and time range from the index. Return False if it is incomplete."""
        with _create_rosbags_reader(file.path) as reader:
            summaries = []
            for connection in reader.connections:
                name, message_type = connection.topic, connection.msgtype
                is_sampled = name in self.topics and self.topics[name].first_record
                needs_samples = message_type in _SAMPLED_TYPES and not is_sampled
                sample_count = min(connection.msgcount, _MAX_SAMPLE_COUNT) if needs_samples else 0
                samples = _read_samples(reader, name, sample_count)
                # An MCAP file may have message counts but no chunk index.
                if len(samples) < sample_count:
                    return False
                summaries.append((name, message_type, connection.msgcount, samples))
            if not any(connection.msgcount for connection in reader.connections):
                return False
            for summary in summaries:
                self._update_topic(*summary)
            file.start_ns, file.end_ns = reader.start_time, reader.end_time - 1
            return True

    def _update_topic(
        self, name: str, message_type: str, message_count: int, samples: Iterable[Record]
    ) -> None:
        topic = self.topics.setdefault(name, TopicInfo(name, message_type))
        topic.message_count += message_count
        for record in samples:
            topic.add_sample(record if topic.first_record else _decompress_record(record))

    def _decompress_file(self, path: Path) -> Path:
        """Decompress `path` to a temporary file, because SQLite and MCAP indexes need to seek."""
        directory = tempfile.mkdtemp(prefix="rasod-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        output_path = Path(directory, path.stem)
        recovery.decompress_zstd_file(
            path, output_path, lambda error: self.report_read_error(f"{path.name} {error}")
        )
        return output_path


def _decompress_record(record: Record) -> Record:
    """Undo rosbag2's per-message compression. No CDR message starts with the zstd magic number."""
    if record.is_ros1 or not record.data.startswith(_ZSTD_MAGIC):
        return record
    try:
        return replace(record, data=recovery.zstd.decompress(record.data))
    except recovery.zstd.ZstdError:
        return replace(record, data=b"")


def _create_rosbags_reader(path: Path) -> Any:
    return rosbag1.Reader(path) if get_storage_format(path) == "bag" else rosbag2.Reader(path)


def _read_samples(reader: Any, topic: str, max_count: int) -> list[Record]:
    """Read the first log times of `topic`. All samples share the first payload, to save memory."""
    samples: list[Record] = []
    for record in islice(_iter_indexed_records(reader, [topic], None, None), max_count):
        samples.append(replace(record, data=samples[0].data) if samples else record)
    return samples


def _iter_indexed_records(
    reader: Any, topics: Collection[str], start_ns: int | None, stop_ns: int | None
) -> Iterator[Record]:
    is_ros1 = isinstance(reader, rosbag1.Reader)
    connections = [connection for connection in reader.connections if connection.topic in topics]
    # rosbags interprets an empty list as all connections.
    if connections:
        for connection, log_time_ns, data in reader.messages(connections, start_ns, stop_ns):
            yield Record(connection.topic, connection.msgtype, log_time_ns, data, is_ros1)
