"""Parquet, read a batch at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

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
    # Python's times stop at microseconds, so finer ones are read as text.
    columns = [
        column.cast(pa.string()) if getattr(column.type, "unit", None) == "ns" else column
        for column in batch.columns
    ]
    for cells in zip(*(column.to_pylist() for column in columns), strict=True):
        yield dict(zip(batch.column_names, cells, strict=True))


def _rows(path: Path) -> Iterator[Row]:
    every = (cells for batch in read_batches(path) for cells in cells_of(batch))
    return (Row(number, cells) for number, cells in enumerate(every, 1))
