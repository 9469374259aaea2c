"""What every format is read into."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import attrs

from pcd.errors import PcdError, quote

MAX_COLUMNS = 16_384


class TableError(PcdError):
    """A file cannot be read or written as a table."""


@attrs.frozen
class Row:
    line: int
    """Where it starts, as an editor or a spreadsheet counts."""
    cells: Mapping[str, Any]
    error: str | None = None
    """Why it is malformed. `cells` then holds what could be read."""


@attrs.frozen
class Table:
    path: Path
    columns: tuple[str, ...]
    """The keys of a row's cells, all different."""
    header: tuple[str, ...]
    """The same columns as the file names them, which may be blank or repeated."""
    rows: Callable[[], Iterator[Row]]
    """Reads the file from its start."""
    note: str = ""
    """What was passed over to reach the table, such as a title."""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The same for `Card lost`, `card_lost` and ` CARD  LOST `."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column spelt exactly like `name`, or else the one that differs in case or spaces."""
    alike = [column for column in columns if fold(column) == fold(name)]
    found = [column for column in alike if column == name] or alike
    if len(found) > 1:
        raise TableError(f"{len(found)} columns are named {quote(name)}; rename all but one")
    return next(iter(found), None)
