"""A schema: the named fields of one decision."""

import marshal
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, cast

from pcd.errors import SchemaError, quote
from pcd.field import Field
from pcd.structure import structure

MAX_FIELDS = 10_000
MAX_DEPTH = 32


class StructuredSchema:
    """Checked fields, by name. An engine compiles each schema once."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        if not isinstance(fields, Mapping):
            raise SchemaError(f"a schema is a table of fields, not {quote(fields)}")
        if not fields:
            raise SchemaError("the schema is empty; give it at least one field")
        if len(fields) > MAX_FIELDS:
            raise SchemaError(f"the schema has {len(fields):,} fields; the limit is {MAX_FIELDS:,}")
        self.fields: Mapping[str, Field] = {
            name: _read_field(name, spec) for name, spec in fields.items()
        }
        self._check_paths()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.fields)})"

    def only(self, names: Iterable[str]) -> "StructuredSchema":
        """The schema of some of the fields."""
        return StructuredSchema({name: self.fields[name] for name in names})

    def _check_paths(self) -> None:
        owners: dict[tuple[str, ...], str] = {}
        for field in sorted(self.fields.values(), key=lambda field: len(field.path)):
            if len(field.path) > MAX_DEPTH:
                raise SchemaError(f"fields.{field.name}: is nested more than {MAX_DEPTH} deep")
            for end in range(len(field.path)):
                if other := owners.get(field.path[: end + 1]):
                    raise SchemaError(
                        f"fields.{field.name}: its place in the output is taken by {quote(other)}"
                    )
            owners[field.path] = field.name


SchemaLike = StructuredSchema | Mapping[str, Any]


def as_schema(source: SchemaLike) -> StructuredSchema:
    """Equal plain dictionaries give the same object, so that they too are compiled once."""
    if isinstance(source, StructuredSchema):
        return source
    try:
        # Version 2 writes equal data as equal bytes, and refuses anything but plain data.
        snapshot = marshal.dumps(cast(Any, source), 2)
    except ValueError:
        return StructuredSchema(source)
    return _from_snapshot(snapshot)


@lru_cache(maxsize=64)
def _from_snapshot(snapshot: bytes) -> StructuredSchema:
    return StructuredSchema(marshal.loads(snapshot))


def _read_field(name: object, spec: object) -> Field:
    if not isinstance(name, str) or not name:
        raise SchemaError(f"a field's name must be a string that is not empty, not {quote(name)}")
    if isinstance(spec, Mapping):
        parts = name.split(".")
        spec = {"label": name, "path": parts if all(parts) else [name], **spec, "name": name}
    field = structure(spec, Field, f"fields.{name}")
    if field.name != name:
        raise SchemaError(f"fields.{name}: holds the field named {quote(field.name)}")
    return field
