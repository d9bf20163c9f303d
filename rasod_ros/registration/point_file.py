"""Reading of the CSV file of point pairs for `rasod align --points`."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.types import Points

COLUMNS = ("thermal_x", "thermal_y", "rgb_x", "rgb_y")
_CAMERA_ALIASES = {
    "thermal": ("thermal", "infrared", "lwir", "ir", "t"),
    "rgb": ("rgb", "visible", "vis", "color", "colour"),
}
_COLUMNS_BY_ALIAS = {
    name: f"{camera}_{axis}"
    for camera, aliases in _CAMERA_ALIASES.items()
    for alias, axis in product(aliases, "xy")
    for name in (alias + axis, axis + alias)
}
_DELIMITERS = ",;\t| "
_MAX_CHARACTER_COUNT, _MAX_HEADER_LINE_NUMBER, _MAX_PAIR_COUNT = 1_000_000, 100, 1000
_MAX_COORDINATE = 1e5
# A comment starts at "# " or "#1", or at a "#" after a value. "#N/A" is a spreadsheet's error cell.
_COMMENT_PATTERN = re.compile(r"^ *#[\s\d].*|(?<=\w) +#.*")
_ERROR_CELL_PATTERN = re.compile(r"#(N/?[ABDV]|\S+[!?])|nan|-?inf", re.IGNORECASE)


@dataclass(frozen=True)
class PointPairs:
    """Corresponding N×2 pixel coordinates, with the line of `path` that holds each pair."""

    path: Path
    line_numbers: list[int]
    thermal: Points
    rgb: Points


def read_point_pairs(path: Path) -> PointPairs:
    """Read the UTF-8 table `path`, with `COLUMNS` in any order. Duplicates are dropped.

    Raises:
        SettingsError: The header is missing, a row is invalid, or the file exceeds a size limit.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_CHARACTER_COUNT + 1)
    if len(text) > _MAX_CHARACTER_COUNT or "\0" in text:
        raise SettingsError(f"--points {path} is binary or exceeds 1 MB; save it as CSV in UTF-8")
    try:
        line_numbers = {pair: number for number, pair in _parse_rows(path, text.split("\n"))}
    except csv.Error as error:
        raise SettingsError(f"{path} is invalid ({error}); save it as CSV in UTF-8") from None
    if len(line_numbers) > _MAX_PAIR_COUNT:
        raise SettingsError(f"{path} has {len(line_numbers)} pairs; the limit is {_MAX_PAIR_COUNT}")
    table = np.array(list(line_numbers), float).reshape(-1, len(COLUMNS))
    return PointPairs(path, list(line_numbers.values()), table[:, :2], table[:, 2:])


def _parse_rows(path: Path, lines: list[str]) -> Iterator[tuple[int, tuple[float, ...]]]:
    """Yield the line number and the coordinates of each row that has a number or an error cell."""
    header_line_number, delimiter, column_names = _find_header(path, lines)
    body = (_COMMENT_PATTERN.sub("", line) for line in lines[header_line_number:])
    reader = csv.DictReader(
        body, column_names, restval="", delimiter=delimiter, skipinitialspace=True, strict=True
    )
    for row in reader:
        line_number = header_line_number + reader.reader.line_num
        location = f"{path} line {line_number}"
        cells = [row[column].strip() for column in COLUMNS]
        if not any(re.search(r"\d", cell) or _ERROR_CELL_PATTERN.fullmatch(cell) for cell in cells):
            continue
        if any(row.get(None, ())):
            raise SettingsError(
                f"{location} has more cells than the header; write decimals as 12.5"
            )
        yield line_number, tuple(_parse_coordinate(row[name], name, location) for name in COLUMNS)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its normalized column names."""
    for (number, line), delimiter in product(
        enumerate(lines[:_MAX_HEADER_LINE_NUMBER], 1), _DELIMITERS
    ):
        # numpy.savetxt writes the header as a comment.
        header = _COMMENT_PATTERN.sub("", line.lstrip("# "))
        cells = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
        names = [_normalize_column_name(cell) for cell in cells]
        if all(names.count(column) == 1 for column in COLUMNS):
            return number, delimiter, names
    raise SettingsError(
        f"{path} has no header that names each column once; save it as CSV in UTF-8, "
        f"starting with the line {','.join(COLUMNS)}"
    )


def _normalize_column_name(cell: str) -> str:
    """Convert a spelling such as "Thermal X (px)" or "x_ir" to "thermal_x"; "" if unknown."""
    return _COLUMNS_BY_ALIAS.get(re.sub(r"[\W_]|px|pixels?", "", cell.lower()), "")


def _parse_coordinate(cell: str, column: str, location: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip().removesuffix("px")
    # "(12, 10)" is a tuple, but "(12)" may be a spreadsheet's negative number and is rejected.
    text = text[1:] if text.startswith(("(", "'")) else text.removesuffix(")")
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise SettingsError(
            f"{location}: {column} = {text} is ambiguous; "
            f"write {text.replace(',', '')} or {text.replace(',', '.')}"
        )
    try:
        if abs(value := float(text.replace(",", "."))) <= _MAX_COORDINATE:
            return value
    except ValueError:
        pass
    raise SettingsError(
        f"{location}: {column} = {cell[:30]!r} is not a pixel coordinate; "
        "write a number such as 312.5"
    )
