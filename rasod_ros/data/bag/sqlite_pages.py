"""Reading of a bag's `messages` table directly from the pages of an SQLite file.

SQLite locates rows through a B-tree whose interior pages may be stored after the leaves, so a
truncated file can contain rows that no query reaches. See sqlite.org/fileformat.html.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

_TABLE_LEAF_PAGE_TYPE = 13
# The size of an integer in bytes, by serial type. Types 8 and 9 are the constants 0 and 1.
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_CONSTANT_ONE_TYPE = 9
_EMPTY_BLOB_TYPE = 12
_MAX_RECORD_HEADER_BYTES = 32

MessageRow = tuple[int, int, int, bytes]
"""The row ID, topic ID, log time in nanoseconds and serialized message."""


def iter_message_rows(path: Path, min_row_id: int) -> Iterator[MessageRow]:
    """Yield the intact rows of the database at `path` in ID order, from `min_row_id` on."""
    with path.open("rb") as file:
        page_size, _, reserved_bytes = struct.unpack(">HHB", file.read(21)[16:])
        page_size = 65536 if page_size == 1 else page_size

        def read_page(page_number: int) -> bytes:
            """Raise EOFError if the 1-based `page_number` is not completely in the file."""
            file.seek(max(page_number - 1, 0) * page_size)
            if page_number < 1 or len(page := file.read(page_size)) < page_size:
                raise EOFError
            return page[: page_size - reserved_bytes]

        with suppress(EOFError):
            for page in map(read_page, count(2)):
                if page[0] != _TABLE_LEAF_PAGE_TYPE:
                    continue
                for index in range(int.from_bytes(page[3:5], "big")):
                    cell_offset = int.from_bytes(page[8 + 2 * index : 10 + 2 * index], "big")
                    try:
                        row = _parse_cell(page, cell_offset, min_row_id, read_page)
                    except (EOFError, LookupError, ValueError):
                        continue
                    min_row_id = row[0] + 1
                    yield row


def _parse_cell(
    leaf_page: bytes, cell_offset: int, min_row_id: int, read_page: Callable[[int], bytes]
) -> MessageRow:
    """Parse one row. Raise if it is corrupt, precedes `min_row_id` or is of another table."""
    payload_size, offset = _parse_varint(leaf_page, cell_offset)
    row_id, payload_offset = _parse_varint(leaf_page, offset)
    header_size, offset = _parse_varint(leaf_page, payload_offset)
    serial_types = []
    while offset < payload_offset + min(header_size, _MAX_RECORD_HEADER_BYTES):
        serial_type, offset = _parse_varint(leaf_page, offset)
        serial_types.append(serial_type)
    id_type, topic_type, time_type, data_type = serial_types
    topic_end = header_size + _INTEGER_SIZES[topic_type]
    time_end = topic_end + _INTEGER_SIZES[time_type]
    # The `id` column aliases the row ID, so it is stored as NULL (serial type 0).
    is_message = id_type == 0 and data_type == _EMPTY_BLOB_TYPE + 2 * (payload_size - time_end)
    if row_id < min_row_id or not is_message:
        raise ValueError
    payload = _read_payload(leaf_page, payload_offset, payload_size, read_page)
    topic_id = _parse_integer(payload[header_size:topic_end], topic_type)
    log_time_ns = _parse_integer(payload[topic_end:time_end], time_type)
    return row_id, topic_id, log_time_ns, payload[time_end:]


def _read_payload(
    leaf_page: bytes, offset: int, size: int, read_page: Callable[[int], bytes]
) -> bytes:
    """Read `size` bytes from `offset`, following the linked list of overflow pages."""
    usable_size = len(leaf_page)
    max_local_size, min_local_size = usable_size - 35, (usable_size - 12) * 32 // 255 - 23
    if size <= max_local_size:
        return leaf_page[offset : offset + size]
    local_size = min_local_size + (size - min_local_size) % (usable_size - 4)
    local_end = offset + (local_size if local_size <= max_local_size else min_local_size)
    payload = bytearray(leaf_page[offset:local_end])
    next_page_pointer = leaf_page[local_end : local_end + 4]
    while len(payload) < size:
        overflow_page = read_page(int.from_bytes(next_page_pointer, "big"))
        payload += overflow_page[4:]
        next_page_pointer = overflow_page[:4]
    return bytes(payload[:size])


def _parse_integer(data: bytes, serial_type: int) -> int:
    return 1 if serial_type == _CONSTANT_ONE_TYPE else int.from_bytes(data, "big")


def _parse_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value at `offset` and the next offset. Nine-byte values do not occur in bags."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 127
        if data[index] < 128:
            return value, index + 1
    raise ValueError
