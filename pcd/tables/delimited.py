"""CSV and TSV. Every cell is text, so nothing is lost to a guess at its type."""

import csv
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from clevercsv import Detector

from pcd.tables.grid import Record, read_grid
from pcd.tables.lines import MAX_LINE, UNDECODED, is_undecoded, read_lines, show_bytes
from pcd.tables.options import ReadOptions
from pcd.tables.table import Table, TableError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 30_000
_NO_SEPARATOR = "\uffff"  # Unicode never gives it a meaning.
# Many programs write TSV, and plain lists, with no quoting at all.
_QUOTES_OPTIONAL = ("\t", _NO_SEPARATOR)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def read_csv(path: Path, options: ReadOptions) -> Table:
    sample = "".join(islice(read_lines(path, options.encoding), _SAMPLE_LINES))
    table = _read(path, options, options.separator or _separator(sample[:_SAMPLE_CHARACTERS]))
    # A list of texts has no separator, so its commas need not be quoted.
    return table if len(table.columns) > 1 else _read(path, options, _NO_SEPARATOR)


def read_tsv(path: Path, options: ReadOptions) -> Table:
    return _read(path, options, options.separator or "\t")


def _separator(sample: str) -> str:
    readable = show_bytes(sample).replace("\0", "")
    dialect = Detector().detect(readable, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _read(path: Path, options: ReadOptions, separator: str) -> Table:
    if is_undecoded(next(read_lines(path, options.encoding), "")):
        raise TableError(f"line 1: {UNDECODED}")
    return read_grid(path, partial(_records, path, options.encoding, separator), options)


def _records(path: Path, encoding: str, separator: str) -> Iterator[Record]:
    source = read_lines(path, encoding)
    again: deque[str] = deque()
    taken: list[str] = []

    def take() -> str:
        taken.append(again.popleft() if again else next(source, ""))
        return taken[-1]

    number = 1
    while True:
        taken.clear()
        error = None
        try:
            cells = next(csv.reader(iter(take, ""), delimiter=separator, strict=True), None)
            if separator == "\t" and _are_whole_rows(taken, cells):
                raise csv.Error
        except csv.Error:
            # A quote that is left open swallows the rows after it, so those are read again.
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = next(csv.reader(taken, delimiter=separator, quoting=csv.QUOTE_NONE))
            if separator not in _QUOTES_OPTIONAL:
                error = "a quoted cell has no proper closing quote"
        if cells is None:
            return
        if any(map(is_undecoded, taken)):
            cells, error = list(map(show_bytes, cells)), UNDECODED
        yield Record(number, cells, error)
        number += len(taken)


def _are_whole_rows(lines: list[str], cells: list[str] | None) -> bool:
    """Whether two stray quotes in a TSV file have joined several rows into one."""
    tabs = len(cells or ()) - 1
    return len(lines) > 1 and tabs > 0 and all(line.count("\t") == tabs for line in lines)
