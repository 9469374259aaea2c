"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import attrs
from openpyxl import Workbook, load_workbook
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.escape import unescape

from pcd.errors import quote, suggest
from pcd.tables.grid import Record, read_grid
from pcd.tables.options import ReadOptions
from pcd.tables.table import Table, TableError

# It warns of styles and extensions that it would drop on saving, and we never save.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    """Reads the sheet that was asked for, or else the only one that has the text."""
    with closing(_open(path)) as book:
        names = [sheet.title for sheet in book.worksheets]
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if options.sheet and options.sheet not in names:
        raise TableError(f"has no sheet {quote(options.sheet)}{suggest(options.sheet, names)}")
    tables, errors = {}, []
    for name in [options.sheet] if options.sheet else visible:
        try:
            tables[name] = read_grid(path, partial(_records, path, name), options)
        except TableError as error:
            errors.append(f"sheet {quote(name)}: {error}")
    if not tables:
        raise TableError("; ".join(errors[:3]) or "has no visible sheet")
    if len(tables) > 1:
        raise TableError(f"the sheets {', '.join(map(quote, tables))} all have text; give --sheet")
    [(name, table)] = tables.items()
    notes = [f"only the sheet {quote(name)} is read" if errors else "", table.note]
    return attrs.evolve(table, note="; ".join(filter(None, notes)))


def _open(path: Path) -> Workbook:
    return load_workbook(path, read_only=True, data_only=True)


def _records(path: Path, name: str) -> Iterator[Record]:
    with closing(_open(path)) as book:
        sheet: Any = book[name]
        sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
        width = 0
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = list(map(_value, row))
            while cells and cells[-1] is None:
                cells.pop()
            # A workbook stores nothing for empty cells, so a short row is not a damaged one.
            width = max(width, len(cells))
            yield Record(number, cells + [None] * (width - len(cells)))


def _value(cell: Any) -> Any:
    """Keeps what a number format adds to the meaning: leading zeros, and a date with no time."""
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime) and value.time() == time():
        return value.date() if is_datetime(cell.number_format.lower()) == "date" else value
    return value
