"""What the user can say about a file: how to read it, and which columns make a row's context."""

import codecs
import re
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from pcd.errors import ContextError, quote, suggest
from pcd.tables.cells import as_plain, as_text, is_blank
from pcd.tables.table import Row, TableError, find_column

DEFAULT_COLUMNS = ("context", "text")

# Unlike `str.format`, this takes any column name, and reaches no attribute of a cell.
_PLACE = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


@attrs.frozen
class TextSource:
    column: str | None = None
    template: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.template is not None and self.column is not None:
            raise TableError("give a text column or a template, not both")
        if self.template is not None and not self._places:
            raise TableError('the template names no column; write one like "{subject}: {body}"')

    def missing(self, columns: Collection[str]) -> str | None:
        """Why the text cannot be made from these columns, or None if it can."""
        if self.template is None and self.column is None:
            if any(find_column(name, columns) for name in DEFAULT_COLUMNS):
                return None
            shown = ", ".join(map(quote, list(columns)[:20]))
            return f'no column is named "context" or "text"; give --text-column one of {shown}'
        for name in self._places or [self.column or ""]:
            if find_column(name, columns) is None:
                return f"no column is named {quote(name)}{suggest(name, columns)}"
        return None

    def context(self, row: Row) -> Any:
        """A row's text, or its data or chat messages where the cell holds those."""
        if row.error:
            raise ContextError(row.error)
        names = self._places or (DEFAULT_COLUMNS if self.column is None else [self.column])
        cells = _named(names, row.cells)
        used = list(cells.values()) if self.template else list(cells.values())[:1]
        if all(is_blank(cell) or cell in ([], {}) for cell in used):
            raise ContextError("the text is empty")
        if self.template:
            text = _PLACE.sub(
                lambda at: as_text(cells.get(at[1])) if at[1] else at[0][0], self.template
            )
        elif isinstance(used[0], list | dict):
            return as_plain(used[0])
        else:
            text = as_text(used[0])
        return text.replace("\r\n", "\n").strip()

    @property
    def _places(self) -> list[str]:
        return [name for name in _PLACE.findall(self.template or "") if name]


def _named(names: Collection[str], cells: Mapping[str, Any]) -> dict[str, Any]:
    """Looks in each row afresh, since the rows of JSON Lines need not agree on their keys."""
    try:
        columns = {name: find_column(name, cells) for name in names}
    except TableError as error:
        raise ContextError(str(error)) from None
    return {name: cells[column] for name, column in columns.items() if column is not None}


def _codec(encoding: str) -> str:
    """UTF-8 under any name may begin with a byte-order mark."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise TableError(f"unknown encoding {quote(encoding)}; try cp1252 or utf-16") from None
    return "utf-8-sig" if name == "utf-8" else name


@attrs.frozen(kw_only=True)
class ReadOptions:
    text: TextSource = attrs.field(factory=TextSource)
    encoding: str = attrs.field(default="utf-8", converter=_codec)
    separator: str | None = None
    sheet: str | None = None
    header_line: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise TableError(r"the separator must be one character, such as ; or \t")
        if self.header_line is not None and self.header_line < 1:
            raise TableError(f"the header's line counts from 1, so it cannot be {self.header_line}")
