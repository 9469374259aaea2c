"""Turns a label as someone typed it into the value of a field."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pcd.field import Field, Value, as_key
from pcd.tables.cells import as_plain, as_text
from pcd.tables.names import fold

_BOOLEANS = {True: ("yes", "y", "t", "1"), False: ("no", "n", "f", "0")}


def read_label(cell: object, field: Field) -> Any:
    """The one choice that the cell can mean, or else the cell as it is."""
    if not field.is_closed:
        return as_plain(cell)
    text = as_text(cell)
    exact, loose = _spellings(field)
    if text.strip() in exact:
        return exact[text.strip()]
    meant = loose.get(_loosely(text), ())
    return next(iter(meant)) if len(meant) == 1 else as_plain(cell)


@lru_cache(maxsize=256)
def _spellings(field: Field) -> tuple[dict[str, Value], dict[object, set[Value]]]:
    loose: dict[object, set[Value]] = defaultdict(set)
    for choice in field.options:
        words = _BOOLEANS[bool(choice.value)] if field.type == "boolean" else ()
        for word in (as_key(choice.value), choice.text, *words):
            loose[_loosely(word)].add(choice.value)
    return {as_key(choice.value): choice.value for choice in field.options}, loose


def _loosely(text: str) -> object:
    """Undoes what a spreadsheet does: `3` saved as `3.0`, `0901` as `901`, a guarding quote."""
    word = fold(text).removeprefix("'")
    with suppress(ArithmeticError):
        if (number := Decimal(word)).is_finite():
            return number
    return word
