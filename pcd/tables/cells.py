"""A cell of any format, as JSON and as text."""

import base64
import json
from datetime import date, time
from decimal import Decimal
from typing import Any

import simplejson


class SpeltNumber(Decimal):
    """Is written as it was read. A float would round, and a Decimal turns 0.0000001 into 1E-7."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __str__(self) -> str:
        return self._spelling


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell != cell  # NaN is how data frames write a gap.


def from_json(text: str) -> Any:
    return simplejson.loads(text, parse_float=SpeltNumber, allow_nan=True)


def to_json(cell: object) -> str:
    return simplejson.dumps(cell, ensure_ascii=False, allow_nan=True, encoding=None, default=_spelt)


def as_plain(cell: object) -> Any:
    """What the standard library would have read from JSON."""
    return cell if isinstance(cell, str) else json.loads(to_json(cell))


def as_text(cell: object) -> str:
    if cell is None:
        return ""
    return to_json(cell) if isinstance(cell, bool | list | dict) else _spelt(cell)


def _spelt(cell: object) -> str:
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
