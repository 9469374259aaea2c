"""Parquet, read a batch at a time."""

from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pcd.tables.cells import SpeltNumber
from pcd.tables.options import ReadOptions
from pcd.tables.table import Row, Table, TableError

_BATCH_ROWS = 1024


def read_parquet(path: Path, options: ReadOptions) -> Table:
    columns = tuple(pq.read_schema(path).names)
    if len(set(columns)) < len(columns):
        raise TableError("two columns have the same name; rename one")
    return Table(path, columns, columns, partial(_rows, path))


def read_batches(path: Path, rows: int = _BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    # With a buffer, a large row group is read in pieces.
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        yield from file.iter_batches(rows, use_threads=False)


def cells_of(batch: pa.RecordBatch | pa.Table) -> Iterator[dict[str, Any]]:
    for cells in zip(*map(_cells, batch.columns), strict=True):
        yield dict(zip(batch.column_names, cells, strict=True))


def _cells(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    if getattr(column.type, "unit", None) == "ns":  # Python's times stop at microseconds.
        column = column.cast(pa.string())
    elif pa.types.is_float32(column.type):  # Widened directly, 0.1 is 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    return [_cell(scalar) for scalar in column]


def _cell(scalar: pa.Scalar) -> Any:
    try:
        cell = scalar.as_py()
    except OverflowError:  # Databases mark "never" with dates outside Python's years, 1 to 9999.
        return scalar.cast(pa.string()).as_py()
    return SpeltNumber(f"{cell:f}") if isinstance(cell, Decimal) else cell


def _rows(path: Path) -> Iterator[Row]:
    every = (cells for batch in read_batches(path) for cells in cells_of(batch))
    return (Row(number, cells) for number, cells in enumerate(every, 1))
