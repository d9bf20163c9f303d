"""Table formatting for terminals and Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"([\\|*_`<\[&])")


@dataclass(frozen=True)
class Table:
    """A titled table of strings. Each row has as many cells as `header`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int
    """The number of leading, left-aligned columns. The others are numeric and right-aligned."""

    def format_text(self) -> str:
        """Return the title and the space-aligned rows, without control characters in cells."""
        rows = [[replace_unprintable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                cell.ljust(width) if index < self.text_column_count else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )
        return "\n".join([self.title, *lines])

    def format_markdown(self) -> str:
        """Return the title and a Markdown table, with markup in the rows escaped."""
        escaped_rows = (
            [_MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\1", replace_unprintable(cell)) for cell in row]
            for row in self.rows
        )
        delimiter_row = [
            "---" if index < self.text_column_count else "--:" for index in range(len(self.header))
        ]
        lines = (f"| {' | '.join(row)} |" for row in (self.header, delimiter_row, *escaped_rows))
        return "\n".join([self.title, "", *lines])


def format_tables_as_text(tables: Iterable[Table]) -> str:
    """Join `tables` with blank lines for `print`, without a trailing newline."""
    return "\n\n".join(table.format_text() for table in tables)


def format_tables_as_markdown(tables: Iterable[Table]) -> str:
    """Join `tables` into a Markdown document that ends with a newline."""
    return "\n\n".join(table.format_markdown() for table in tables) + "\n"


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` decimal digits, or "-" for None."""
    return "-" if value is None else f"{value:.{digits}f}"


def replace_unprintable(text: str) -> str:
    """Replace newlines, escape characters and undecodable bytes in `text` with "?"."""
    return "".join(character if character.isprintable() else "?" for character in text)
