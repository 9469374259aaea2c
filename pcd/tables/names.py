"""Matches names as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from pcd.errors import quote
from pcd.tables.table import TableError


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
