"""JSON Lines: one object a line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from simplejson import JSONDecodeError

from pcd.errors import first_line, quote
from pcd.tables.cells import from_json
from pcd.tables.lines import UNDECODED, is_undecoded, read_lines, show_bytes
from pcd.tables.options import ReadOptions
from pcd.tables.table import MAX_COLUMNS, Row, Table, TableError


def read_jsonl(path: Path, options: ReadOptions) -> Table:
    rows = partial(_rows, path, options.encoding)
    keys: dict[str, None] = {}
    for row in rows():
        keys |= dict.fromkeys(row.cells)
        if len(keys) > MAX_COLUMNS:
            raise TableError(f"has more than {MAX_COLUMNS:,} different keys")
    if not keys:
        first = next(rows(), None)
        raise TableError(
            f"line {first.line}: {first.error[:200]}" if first and first.error else "is empty"
        )
    return Table(path, tuple(keys), tuple(keys), rows)


def _rows(path: Path, encoding: str) -> Iterator[Row]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if text := line.strip():
            yield _row(number, text)


def _row(number: int, text: str) -> Row:
    if is_undecoded(text):
        return Row(number, _row(number, show_bytes(text).replace("\\x", "\\\\x")).cells, UNDECODED)
    try:
        cells = from_json(text)
    except JSONDecodeError as error:
        cause = f"column {error.colno} is not valid JSON"
    except (ValueError, ArithmeticError, RecursionError) as error:
        cause = first_line(error)
    else:
        if isinstance(cells, dict):
            return Row(number, cells)
        cause = f"this is {quote(cells)}"
    # The row has no cells to carry its text into the output, so the error carries it whole.
    return Row(number, {}, f"expected one JSON object a line, but {cause}: {text}")
