"""Finds the table in the lines of a CSV file or of a worksheet."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import attrs

from pcd.tables.cells import as_text, is_blank, to_json
from pcd.tables.options import ReadOptions
from pcd.tables.table import Row, Table, TableError

_MAX_TITLE_LINES = 30


@attrs.frozen
class Record:
    line: int
    cells: Sequence[Any]
    error: str | None = None

    @property
    def filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(as_text, self.cells))


def read_grid(path: Path, records: Callable[[], Iterator[Record]], options: ReadOptions) -> Table:
    header, titles = _find_header((record for record in records() if record.filled), options)
    columns = _distinct(header.texts)
    named = max(place for place, name in enumerate(header.texts, 1) if name.strip())

    def rows() -> Iterator[Row]:
        for record in records():
            # In a table of one column, "" is how a writer tells an empty text from a blank line.
            empty_text = len(columns) == 1 and record.cells == [""]
            if record.line > header.line and (record.filled or empty_text):
                yield _row(record, columns, named)

    note = f"the header is on line {header.line}; what is above it is left out" if titles else ""
    return Table(path, columns, header.texts, rows, note)


def _find_header(records: Iterator[Record], options: ReadOptions) -> tuple[Record, bool]:
    """The first record that names the text's columns, and whether any came before it."""
    if line := options.header_line:
        candidates = list(islice((record for record in records if record.line >= line), 1))
    else:
        candidates = list(islice(records, _MAX_TITLE_LINES + 1))
    if not candidates:
        raise TableError(f"has nothing from line {line} on" if line else "is empty")
    widest = candidates[0]
    for record in candidates:
        if record.filled > widest.filled:
            widest = record
        if record.error or options.text.missing(record.texts):
            continue
        # A title is narrower than its table. Otherwise this may be a row that says "text".
        if record is not widest and widest.filled > 1:
            raise _ambiguous(record, widest)
        if record.filled == 1:  # It may be a title that is also the name of the text's column.
            for later in candidates:
                if later.filled > 1 and not options.text.missing(later.texts):
                    raise _ambiguous(record, later)
        return record, record is not candidates[0]
    raise TableError(f"line {widest.line}: {widest.error or options.text.missing(widest.texts)}")


def _ambiguous(record: Record, rival: Record) -> TableError:
    return TableError(
        f"line {record.line} names the text column, but line {rival.line} may be the header; "
        "give --header-line or --text-column"
    )


def _distinct(header: Sequence[str]) -> tuple[str, ...]:
    columns: dict[str, None] = {}
    for place, name in enumerate(header, 1):
        column = name
        while column in columns or (column != name and column in header):
            column += f" ({place})"
        columns[column] = None
    return tuple(columns)


def _row(record: Record, columns: tuple[str, ...], named: int) -> Row:
    error, extra = record.error, record.cells[len(columns) :]
    if not all(map(is_blank, extra)):
        error = f"{error or 'the row has more cells than the header'}; left over: {to_json(extra)}"
    elif len(record.cells) < named:
        error = error or f"the row has {len(record.cells)} of the header's {named} cells"
    return Row(record.line, dict(zip(columns, record.cells, strict=False)), error)
