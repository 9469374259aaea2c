"""What every format is read into."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from pcd.errors import PcdError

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
