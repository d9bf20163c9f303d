"""Sequential reading of storage files whose index is missing or corrupt.

rosbags rejects such files, and a power loss during recording always produces one. Each
`recover_*` function yields the intact records of `path` and passes a description of any corruption
to `report_error`.
"""

import bz2
import io
import sqlite3
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

from rasod_ros.data.bag.messages import Record
from rasod_ros.data.bag.sqlite_pages import MessageRow, iter_message_rows
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

ErrorCallback = Callable[[str], None]
"""Receives an error message that the caller prefixes with the file name."""

_TRUNCATED_MESSAGE = "is truncated, and later messages are lost"
_CORRUPT_CHUNK_MESSAGE = "has a corrupt chunk, whose messages are lost"
_DECOMPRESSORS: dict[bytes, Any] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}
_PARSE_ERRORS = (
    struct.error,
    KeyError,
    ValueError,
    RuntimeError,
    EOFError,
    OSError,
    zstd.ZstdError,
)
# Bounds the allocation that a corrupt length field can cause.
_MAX_RECORD_BYTES = 2**30
# Record opcodes.
_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK, _MCAP_DATA_END = 3, 4, 5, 6, 15
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION, _ROS1_CHUNK_INFO = b"\2", b"\5", b"\7", b"\6"


def recover_mcap_records(path: Path, report_error: ErrorCallback) -> Iterator[Record]:
    """Scan the MCAP file at `path`, skipping chunks that fail decompression or their CRC."""
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str, bool]] = {}

    def parse_records(stream: BinaryIO) -> Iterator[Record]:
        """Raise EOFError at the end of the data section, and ValueError at a corrupt record."""
        while prefix := stream.read(9):
            opcode, size = struct.unpack("<BQ", prefix)
            body = io.BytesIO(content := stream.read(min(size, _MAX_RECORD_BYTES)))
            if opcode == _MCAP_CHUNK:
                yield from parse_chunk(body, is_complete=len(content) == size)
            if not opcode or len(content) < size:
                raise ValueError
            if opcode == _MCAP_DATA_END:
                raise EOFError
            if opcode == _MCAP_SCHEMA:
                (schema_id,) = _read_struct(body, "<H")
                schemas[schema_id] = _normalize_message_type(_read_length_prefixed(body))
            elif opcode == _MCAP_CHANNEL:
                channel_id, schema_id = _read_struct(body, "<HH")
                topic, encoding = _read_length_prefixed(body).decode(), _read_length_prefixed(body)
                message_type = schemas.get(schema_id, "") if encoding in (b"cdr", b"ros1") else ""
                channels[channel_id] = (topic, message_type, encoding == b"ros1")
            elif opcode == _MCAP_MESSAGE:
                channel_id, _, log_time_ns, _ = _read_struct(body, "<HIQQ")
                if channel_id in channels:
                    topic, message_type, is_ros1 = channels[channel_id]
                    yield Record(topic, message_type, log_time_ns, body.read(), is_ros1)

    def parse_chunk(body: BinaryIO, *, is_complete: bool) -> Iterator[Record]:
        try:
            *_, checksum = _read_struct(body, "<QQQI")
            compression, _ = _read_length_prefixed(body), body.read(8)
            content = _decompress_chunk(compression, body.read())
            if is_complete and checksum and zlib.crc32(content) != checksum:
                raise ValueError
            yield from parse_records(io.BytesIO(content))
        except _PARSE_ERRORS:
            if is_complete:
                report_error(_CORRUPT_CHUNK_MESSAGE)

    return _scan_file(path, b"\x89MCAP0\r\n", parse_records, report_error)


def recover_ros1_records(path: Path, report_error: ErrorCallback) -> Iterator[Record]:
    """Scan the ROS 1 bag at `path`, including a last chunk that was never closed."""
    connections: dict[bytes, tuple[str, str]] = {}

    def parse_records(stream: BinaryIO) -> Iterator[Record]:
        """Raise EOFError at the index section, and ValueError at a corrupt record."""
        while prefix := stream.read(4):
            (header_size,) = struct.unpack("<I", prefix)
            header = _parse_ros1_header(stream.read(min(header_size, _MAX_RECORD_BYTES)))
            opcode, (size,) = header[b"op"], _read_struct(stream, "<I")
            # The recorder writes a chunk's size only when it closes the chunk.
            is_open_chunk = opcode == _ROS1_CHUNK and not size
            size = _MAX_RECORD_BYTES if is_open_chunk else min(size, _MAX_RECORD_BYTES)
            content = stream.read(size)
            if opcode == _ROS1_CHUNK:
                try:
                    chunk = _decompress_chunk(header[b"compression"], content)
                    yield from parse_records(io.BytesIO(chunk))
                except _PARSE_ERRORS:
                    if len(content) == size:
                        report_error(_CORRUPT_CHUNK_MESSAGE)
            if len(content) < size:
                raise ValueError
            if opcode == _ROS1_CHUNK_INFO:
                raise EOFError
            if opcode == _ROS1_CONNECTION:
                message_type = _normalize_message_type(_parse_ros1_header(content)[b"type"])
                connections[header[b"conn"]] = (header[b"topic"].decode(), message_type)
            elif opcode == _ROS1_MESSAGE and header[b"conn"] in connections:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                log_time_ns = seconds * NANOSECONDS_PER_SECOND + nanoseconds
                yield Record(*connections[header[b"conn"]], log_time_ns, content, is_ros1=True)

    return _scan_file(path, b"#ROSBAG V2.0\n", parse_records, report_error)


def recover_sqlite_records(path: Path, report_error: ErrorCallback) -> Iterator[Record]:
    """Query the database at `path` until SQLite fails, then read its remaining pages directly."""
    uri = f"{path.resolve().as_uri()}?{'mode=ro' if has_write_ahead_log(path) else 'immutable=1'}"
    query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
        try:
            # This pragma makes SQLite accept a file that is shorter than its header declares.
            database.execute("PRAGMA writable_schema = ON")
            topic_rows = database.execute("SELECT id, name, type FROM topics")
            topics = {topic_id: (name, message_type) for topic_id, name, message_type in topic_rows}
        except sqlite3.DatabaseError as error:
            return report_error(f"cannot be read as a bag ({error})")

        def iter_rows() -> Iterator[MessageRow]:
            next_row_id = 0
            try:
                # One query per row, because a failing cursor also discards its prefetched row.
                while row := database.execute(query, (next_row_id,)).fetchone():
                    next_row_id = row[0] + 1
                    yield row
            except sqlite3.DatabaseError:
                report_error("is truncated or corrupt, and some messages are lost")
                yield from iter_message_rows(path, next_row_id)

        for _, topic_id, log_time_ns, data in iter_rows():
            if topic_id in topics and isinstance(log_time_ns, int) and isinstance(data, bytes):
                yield Record(*topics[topic_id], log_time_ns, data)


def has_write_ahead_log(database_path: Path) -> bool:
    """Return whether `database_path` has a non-empty SQLite WAL file, which rosbags ignores."""
    log_path = database_path.with_name(f"{database_path.name}-wal")
    return log_path.is_file() and log_path.stat().st_size > 0


def decompress_zstd_file(input_path: Path, output_path: Path, report_error: ErrorCallback) -> None:
    """Write the decodable prefix of `input_path` to `output_path`, and report any truncation."""
    with zstd.open(input_path) as input_file, output_path.open("wb") as output_file:
        try:
            output_file.writelines(iter(lambda: input_file.read1(2**20), b""))
        except (EOFError, zstd.ZstdError):
            report_error(_TRUNCATED_MESSAGE)


def _scan_file(
    path: Path,
    magic: bytes,
    parse_records: Callable[[BinaryIO], Iterator[Record]],
    report_error: ErrorCallback,
) -> Iterator[Record]:
    """Run `parse_records`, which raises EOFError at the regular end of an intact file."""
    with path.open("rb") as file:
        if file.read(len(magic)) != magic:
            return report_error("is empty, or is not a bag")
        try:
            yield from parse_records(file)
        except EOFError:
            return None
        except _PARSE_ERRORS:
            pass
    return report_error(_TRUNCATED_MESSAGE)


def _decompress_chunk(compression: bytes, content: bytes) -> bytes:
    """Return the decodable prefix of `content`, which may be truncated."""
    if compression in (b"", b"none"):
        return content
    decompressed: bytes = _DECOMPRESSORS[compression]().decompress(content)
    return decompressed


def _read_struct(stream: BinaryIO, struct_format: str) -> tuple[Any, ...]:
    return struct.unpack(struct_format, stream.read(struct.calcsize(struct_format)))


def _read_length_prefixed(stream: BinaryIO) -> bytes:
    return stream.read(*_read_struct(stream, "<I"))


def _parse_ros1_header(header: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(header), {}
    while stream.tell() < len(header):
        name, value = _read_length_prefixed(stream).split(b"=", 1)
        fields[name] = value
    return fields


def _normalize_message_type(name: bytes) -> str:
    """Convert a name such as `sensor_msgs/Image` to ROS 2's `sensor_msgs/msg/Image`."""
    parts = name.decode().split("/")
    return f"{parts[0]}/msg/{parts[-1]}"
