"""Excel workbooks."""

import re
import warnings
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import attrs
from openpyxl import Workbook, load_workbook
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.escape import unescape

from pcd.errors import quote, suggest
from pcd.tables.grid import Record, read_grid
from pcd.tables.options import ReadOptions
from pcd.tables.table import Table, TableError

_MAX_UNPACKED_BYTES = 1 << 30

# openpyxl warns of styles and extensions that it would drop on saving, and we never save.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    """Reads the sheet that was asked for, or else the only one that has the text."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise TableError(f"unpacks to over {_MAX_UNPACKED_BYTES >> 30} GiB; save it as CSV")
    tables, errors = {}, []
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in _sheets(book, options.sheet):
            try:
                tables[sheet.title] = read_grid(path, _records(sheet).__iter__, options)
            except TableError as error:
                errors.append(f"sheet {quote(sheet.title)}: {error}")
    if not tables:
        raise TableError("; ".join(errors[:3]) or "has no visible sheet")
    if len(tables) > 1:
        raise TableError(f"the sheets {', '.join(map(quote, tables))} all have text; give --sheet")
    [(name, table)] = tables.items()
    notes = [f"only the sheet {quote(name)} is read" if errors else "", table.note]
    return attrs.evolve(table, note="; ".join(filter(None, notes)))


def _sheets(book: Workbook, name: str | None) -> list[Any]:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is None:
        return [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    if name not in sheets:
        raise TableError(f"has no sheet {quote(name)}{suggest(name, sheets)}")
    return [sheets[name]]


def _records(sheet: Any) -> list[Record]:
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    rows = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = list(map(_value, row))
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            rows[number] = cells
    # A workbook stores nothing for empty cells, so a short row is not a damaged one.
    width = max(map(len, rows.values()), default=0)
    return [Record(number, cells + [None] * (width - len(cells))) for number, cells in rows.items()]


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
