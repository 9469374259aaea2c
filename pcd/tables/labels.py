"""Turns a label as someone typed it into the value of a field."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pcd.field import Field, Value, as_key
from pcd.tables.cells import as_plain, as_text, from_json
from pcd.tables.names import fold

_BOOLEANS = {True: ("yes", "y", "t", "1"), False: ("no", "n", "f", "0")}


def read_label(cell: object, field: Field) -> Any:
    """The one value that the cell can mean, or else the cell as it is."""
    if field.is_closed:
        return _choice(cell, field)
    if field.type == "multi":
        return [_choice(each, field) for each in _several(cell, field)]
    if field.type == "string":
        return cell if isinstance(cell, str) else as_text(cell)
    if field.type in ("integer", "number"):
        number = _loosely(as_text(cell))
        return as_plain(number if isinstance(number, Decimal) else cell)
    return as_plain(_nested(cell))


def _several(cell: object, field: Field) -> Sequence[object]:
    if isinstance(listed := _nested(cell), list):
        return listed
    _, loose = _spellings(field)
    if _loosely(text := as_text(cell)) in loose:  # A choice may have a comma of its own.
        return [cell]
    return [part for part in map(str.strip, re.split("[,;]", text)) if part]


def _nested(cell: object) -> object:
    """A list or an object, from the JSON that stands for it in a cell of text."""
    if isinstance(cell, str):
        with suppress(ValueError, ArithmeticError, RecursionError):
            if isinstance(data := from_json(cell), list | dict):
                return data
    return cell


def _choice(cell: object, field: Field) -> Any:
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
