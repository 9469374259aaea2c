"""Writes the input's rows as they came, with our columns after theirs."""

import csv
import re
from codecs import BOM_UTF8, StreamWriter, getwriter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import attrs

from pcd.batch.outcome import Outcome
from pcd.schema import StructuredSchema
from pcd.tables.cells import as_text, to_json
from pcd.tables.predictions import AddedColumns
from pcd.tables.table import Row, Table, TableError

Results = Iterator[tuple[Row, Outcome]]

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)


@attrs.frozen
class Output:
    table: Table
    schema: StructuredSchema
    added: AddedColumns
    bom: bool

    @classmethod
    def of(cls, table: Table, schema: StructuredSchema, bom: bool) -> Self:
        return cls(table, schema, AddedColumns.beside(table.columns, schema.fields), bom)


def writer_for(path: Path) -> Callable[[Output, Results, BinaryIO], None]:
    if path.suffix.lower() not in _WRITERS:
        raise TableError(f"{path}: an output's name must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]


def _text_writer(file: BinaryIO) -> StreamWriter:
    # A lone surrogate cannot be written as UTF-8, and this is also JSON's escape for it.
    return getwriter("utf-8")(file, "backslashreplace")


def _write_delimited(output: Output, results: Results, file: BinaryIO, separator: str) -> None:
    if output.bom:
        file.write(BOM_UTF8)
    writer = csv.writer(_text_writer(file), delimiter=separator)
    writer.writerow([*output.table.header, *map(_inert, output.added.names)])
    for row, outcome in results:
        theirs = (as_text(row.cells.get(column)) for column in output.table.columns)
        writer.writerow([*theirs, *map(_inert, outcome.cells(output.added).values())])


def _inert(cell: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    text = as_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_jsonl(output: Output, results: Results, file: BinaryIO) -> None:
    writer = _text_writer(file)
    for row, outcome in results:
        writer.write(to_json({**row.cells, **outcome.cells(output.added)}) + "\n")


def _write_parquet(output: Output, results: Results, file: BinaryIO) -> None:
    from pcd.batch.arrow import write_parquet  # Arrow is slow to import.

    write_parquet(output.table, output.schema, output.added, results, file)


_WRITERS: dict[str, Callable[[Output, Results, BinaryIO], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_jsonl,
    ".ndjson": _write_jsonl,
    ".parquet": _write_parquet,
}
