"""Reads a config as plain data. It needs only the standard library, as a hook's client does."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pcd.errors import SchemaError, first_line, quote


def read_tables(file: Path) -> dict[str, Any]:
    """TOML, or a bare schema in JSON. `fields` may name such a schema beside the file."""
    try:
        tables = _parse(file)
        if isinstance(name := tables.get("fields"), str) and name.lower().endswith(".json"):
            tables |= _parse_named(file.parent, name)
    except SchemaError as error:
        raise SchemaError(f"{file}: {error}") from None
    return tables


def _parse_named(folder: Path, name: str) -> dict[str, Any]:
    try:
        return _parse(folder / name)
    except SchemaError as error:
        raise SchemaError(f"fields: {name}: {error}") from None


def _parse(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix.lower() == ".json":
            return {"fields": json.loads(text, object_pairs_hook=_unique_keys)}
        return tomllib.loads(text)
    except OSError as error:
        raise SchemaError(error.strerror) from None
    except UnicodeDecodeError:
        raise SchemaError("is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SchemaError(f"cannot be parsed: {first_line(error)}") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise SchemaError(f"the key {quote(key)} appears twice")
        table[key] = value
    return table
