"""Typed columns, for Parquet and for Ray. A column whose cells fit no one type is text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pcd.batch.outcome import Outcome
from pcd.schema import StructuredSchema
from pcd.schema.field import Field
from pcd.tables.cells import as_text
from pcd.tables.parquet import read_batches
from pcd.tables.predictions import AddedColumns
from pcd.tables.table import Row, Table

_GROUP_ROWS = 2048

_BOOL, _INT, _FLOAT, _TEXT = pa.bool_(), pa.int64(), pa.float64(), pa.string()
_DATE, _TIME = pa.date32(), pa.timestamp("us")


def write_parquet(
    table: Table,
    schema: StructuredSchema,
    added: AddedColumns,
    results: Iterator[tuple[Row, Outcome]],
    file: BinaryIO,
) -> None:
    if table.path.suffix.lower() == ".parquet":
        theirs, groups = pq.read_schema(table.path), _copied(table, results)
    else:
        theirs = _inferred(table)
        groups = _converted(theirs, results)
    with pq.ParquetWriter(file, extend(theirs.empty_table(), [], schema, added).schema) as writer:
        for group, outcomes in groups:
            writer.write_table(extend(group, outcomes, schema, added))


def extend(
    rows: pa.Table, outcomes: Sequence[Outcome], schema: StructuredSchema, added: AddedColumns
) -> pa.Table:
    """Adds our columns. Their types come from the schema, so that all batches agree."""
    types = dict.fromkeys(added.names, _TEXT)
    for name, field in schema.fields.items():
        types |= {added.values[name]: _field_type(field), added.prob(name): _FLOAT}
    cells = [outcome.cells(added) for outcome in outcomes]
    for column, kind in types.items():
        rows = rows.append_column(column, _array(cells, column, kind))
    return rows


def _copied(
    table: Table, results: Iterator[tuple[Row, Outcome]]
) -> Iterator[tuple[pa.Table, list[Outcome]]]:
    """Parquet's own columns never pass through Python, so every type survives."""
    for batch in read_batches(table.path, _GROUP_ROWS):
        outcomes = [outcome for _, outcome in islice(results, batch.num_rows)]
        yield pa.Table.from_batches([batch]), outcomes


def _converted(
    schema: pa.Schema, results: Iterator[tuple[Row, Outcome]]
) -> Iterator[tuple[pa.Table, list[Outcome]]]:
    while group := list(islice(results, _GROUP_ROWS)):
        cells = [row.cells for row, _ in group]
        arrays = [_array(cells, column.name, column.type) for column in schema]
        yield pa.table(arrays, schema=schema), [outcome for _, outcome in group]


def _inferred(table: Table) -> pa.Schema:
    fits: dict[str, set[tuple[pa.DataType, ...]]] = defaultdict(set)
    for row in table.rows():
        for column, cell in row.cells.items():
            if cell is not None:
                fits[column].add(_exact_types(cell))
    return pa.schema((_storable(column), _common(fits[column])) for column in table.columns)


def _field_type(field: Field) -> pa.DataType:
    if field.proposer is not None and field.type != "boolean":
        return _TEXT  # It may offer anything.
    values = [choice.value for choice in field.options]
    fits = [_exact_types(value) for value in values if value is not None]
    if field.type in ("multi", "array"):
        of_strings = all(isinstance(value, str) for value in values) and (
            field.items in (None, "string", {"type": "string"})
        )
        fits = [(pa.list_(_TEXT),) if of_strings else ()]
    elif field.is_open:
        fits = [{"integer": (_INT,), "number": (_FLOAT,)}.get(field.type, ())]
    return _common(fits if field.fallback is None else [*fits, _exact_types(field.fallback)])


def _exact_types(cell: object) -> tuple[pa.DataType, ...]:
    """The types, other than text, that hold the cell with nothing lost."""
    match cell:
        case bool():
            return (_BOOL,)
        case int() if abs(cell) < 2**63:
            return (_INT, _FLOAT) if abs(cell) <= 2**53 else (_INT,)
        case float():
            return (_FLOAT,)
        case Decimal() if Decimal(repr(float(cell))) == cell:
            return (_FLOAT,)
        case datetime():
            return (_TIME,)
        case date():
            return (_DATE,)
    return ()


def _common(fits: Iterable[tuple[pa.DataType, ...]]) -> pa.DataType:
    first, *others = list(fits) or [()]
    return next((kind for kind in first if all(kind in other for other in others)), _TEXT)


def _array(rows: Sequence[Mapping[str, Any]], column: str, kind: pa.DataType) -> pa.Array:
    cells = [row.get(column) for row in rows]
    if convert := {_TEXT: _storable, _FLOAT: float}.get(kind):
        cells = [None if cell is None else convert(cell) for cell in cells]
    return pa.array(cells, kind)


def _storable(cell: Any) -> str:
    return as_text(cell).encode(errors="backslashreplace").decode()
