"""A schema: the named fields of one decision."""

import marshal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar, cast

import attrs

from pcd.errors import SchemaError, quote, suggest
from pcd.schema.field import Field, as_key, read_field
from pcd.schema.from_json_schema import fields_of, is_json_schema
from pcd.schema.json_schema import MAX_DEPTH
from pcd.schema.python_types import is_record, schema_of
from pcd.schema.to_json_schema import ObjectTable, shape_of
from pcd.validation import structure

T = TypeVar("T")

MAX_FIELDS = 10_000


class StructuredSchema:
    """Checked fields, by name. An engine compiles each schema once."""

    def __init__(self, fields: Mapping[str, Any] | type) -> None:
        """Takes our own tables, a JSON Schema, or a Pydantic, attrs or data class."""
        self.target = fields if isinstance(fields, type) else None
        """The class that a decision makes an instance of."""
        if self.target and is_record(self.target):
            fields = schema_of(self.target, self.target.__name__)
        if not isinstance(fields, Mapping):
            raise SchemaError(
                f"a schema is a table of fields, a JSON Schema or a class, not {quote(fields)}"
            )
        tables = list(_flatten(fields_of(fields) if is_json_schema(fields) else fields))
        if not tables:
            raise SchemaError("the schema is empty; give it at least one field")
        if len(tables) > MAX_FIELDS:
            raise SchemaError(f"the schema has {len(tables):,} fields; the limit is {MAX_FIELDS:,}")
        self.fields: Mapping[str, Field] = {name: read_field(name, spec) for name, spec in tables}
        if len(self.fields) < len(tables):
            name = Counter(name for name, _ in tables).most_common(1)[0][0]
            raise SchemaError(f"fields.{name}: appears twice")
        for field in self.fields.values():
            if field.is_open:
                shape_of(field)
        self._check_paths()
        self._check_dependencies()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.fields)})"

    def only(self, names: Iterable[str]) -> "StructuredSchema":
        """The schema of some of the fields, which no longer depend on the others."""
        kept = {name: self.fields[name] for name in names}
        for name, field in kept.items():
            if field.depends_on:
                needs = tuple(need for need in field.depends_on if need.name in kept)
                kept[name] = attrs.evolve(field, depends_on=needs)
        return StructuredSchema(kept)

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

    def _check_dependencies(self) -> None:
        graph = {name: [need.name for need in f.depends_on] for name, f in self.fields.items()}
        for name, field in self.fields.items():
            for need in field.depends_on:
                where = f"fields.{name}.depends_on"
                if need.name not in self.fields:
                    raise SchemaError(
                        f"{where}: {quote(need.name)} is no field{suggest(need.name, self.fields)}"
                    )
                known = {as_key(choice.value) for choice in self.fields[need.name].options}
                for key in map(as_key, need.values or ()):
                    if known and key not in known:
                        raise SchemaError(
                            f"{where}: {need.name} is never {quote(key)}{suggest(key, known)}"
                        )
        depths: dict[str, int] = {}
        try:
            for name in TopologicalSorter(graph).static_order():
                depths[name] = 1 + max((depths[need] for need in graph[name]), default=0)
                if depths[name] > MAX_DEPTH:
                    raise SchemaError(f"fields.{name}.depends_on: ends a chain of over {MAX_DEPTH}")
        except CycleError as error:
            raise SchemaError(
                f"depends_on goes in a circle: {' -> '.join(error.args[1])}"
            ) from None


SchemaLike = StructuredSchema | Mapping[str, Any] | type


def as_schema(source: SchemaLike) -> StructuredSchema:
    if isinstance(source, StructuredSchema):
        return source
    return _from_class(source) if isinstance(source, type) else memoized(StructuredSchema, source)


def memoized(build: Callable[[Any], T], source: Any) -> T:
    """Equal data gives the same object, so that it too is compiled once."""
    try:
        # Version 2 writes equal data as equal bytes, and refuses anything but plain data.
        snapshot = _Snapshot(marshal.dumps(source, 2))
    except ValueError:
        try:
            by_identity = marshal.dumps(_copy(source, lambda proposer: {id(proposer)}), 2)
        except (ValueError, RecursionError):
            return build(source)
        snapshot = _Snapshot(by_identity, _copy(source, lambda proposer: proposer))
    return cast(T, _build(build, snapshot))


@attrs.frozen
class _Snapshot:
    data: bytes
    with_proposers: Any = attrs.field(default=None, eq=False)
    """`data` has only their ids, which no other object can take while this holds them."""


def _copy(data: Any, stand_in: Callable[[object], object]) -> Any:
    if isinstance(data, dict):
        return {key: _copy(inner, stand_in) for key, inner in data.items()}
    if type(data) in (list, tuple):
        return type(data)(_copy(inner, stand_in) for inner in data)
    return stand_in(data) if hasattr(data, "propose") else data


@lru_cache(maxsize=64)
def _build(build: Callable[[Any], object], snapshot: _Snapshot) -> object:
    return build(snapshot.with_proposers or marshal.loads(snapshot.data))


_from_class = lru_cache(maxsize=64)(StructuredSchema)


def _flatten(tables: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, object]]:
    """Gives the members of an object dotted names."""
    for key, spec in tables.items():
        if not isinstance(key, str) or not key:
            raise SchemaError(
                f"a field's name must be a string that is not empty, not {quote(key)}"
            )
        name = parent + key
        if not (isinstance(spec, Mapping) and spec.get("type") == "object"):
            yield name, spec
        elif name.count(".") >= MAX_DEPTH:
            raise SchemaError(f"fields.{name}: is nested more than {MAX_DEPTH} deep")
        else:
            yield from _flatten(structure(spec, ObjectTable, f"fields.{name}").fields, f"{name}.")
