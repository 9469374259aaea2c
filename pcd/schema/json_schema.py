"""Checks a JSON Schema, and rewrites it in one plain form with no references."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from pcd.errors import SchemaError, quote, suggest

MAX_DEPTH = 32
MAX_SIZE = 1_000_000
"""In rough tokens, once references are expanded."""

Shape = dict[str, Any]

_NUMBER = (int, float)
_KEYWORDS: Mapping[str, Any] = {
    **dict.fromkeys(("title", "description", "pattern", "format"), str),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("minProperties", "maxProperties"), int),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **dict.fromkeys(("enum", "required", "anyOf", "oneOf", "prefixItems"), (list, tuple)),
    **dict.fromkeys(("items", "additionalProperties"), (Mapping, bool)),
    **dict.fromkeys(("const", "default"), object),
    "multipleOf": _NUMBER,
    "properties": Mapping,
    "type": (str, list),
    "uniqueItems": bool,
    "nullable": bool,
}
# These say nothing about which values are valid.
_NOTES = frozenset(
    [
        "$schema",
        "$id",
        "$comment",
        "$defs",
        "definitions",
        "examples",
        "example",
        "deprecated",
        "readOnly",
        "writeOnly",
        "discriminator",
    ]
)
_NESTING = _NOTES | {"items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems"}
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


class Reader:
    """All the schemas that one reader reads count against one limit of size."""

    def __init__(self) -> None:
        self._root: object = None
        self._size = 0

    def normalise(self, schema: object, where: str) -> Shape:
        """Raises on any keyword that could not be kept. `where` names the schema in messages."""
        self._root = schema
        return self._read(schema, where, 0)

    def _read(self, schema: object, where: str, depth: int, partial: bool = False) -> Shape:
        """A `partial` schema lists only some of its object's properties."""
        self._size += _own_size(schema)
        if depth > MAX_DEPTH:
            raise SchemaError(
                f'{where[:80]}: nests over {MAX_DEPTH} deep, or has a recursive "$ref"'
            )
        if self._size > MAX_SIZE:
            raise SchemaError(f"{where}: the schema expands to over {MAX_SIZE:,} tokens")
        if schema is True:
            return {}
        if not isinstance(schema, Mapping):
            raise SchemaError(f"{where}: expected a JSON Schema, got {quote(schema)}")
        if "$ref" in schema or "allOf" in schema:
            return self._read(self._inline(schema, where), where, depth + 1, partial)
        shape = _keywords(schema, where)
        if "properties" in shape:
            shape["properties"] = {
                name: self._read(inner, f"{where}.{name}", depth + 1)
                for name, inner in shape["properties"].items()
            }
        for key in ("items", "additionalProperties"):
            if isinstance(shape.get(key), Mapping):
                shape[key] = self._read(shape[key], f"{where}.{key}", depth + 1)
        for key in shape.keys() & {"anyOf", "oneOf", "prefixItems"}:
            shared = key != "prefixItems" and (partial or "properties" in shape)
            shape[key] = [self._read(s, f"{where}.{key}", depth + 1, shared) for s in shape[key]]
        if shape.get("properties"):
            _settle_keys(shape, partial, where)
        if shape.pop("nullable", False):
            notes: Shape = {key: shape.pop(key) for key in ("title", "description") if key in shape}
            return {**notes, "anyOf": [shape, {"type": "null"}]}
        return shape

    def _inline(self, schema: Mapping[str, Any], where: str) -> Shape:
        rest = dict(schema)
        if "$ref" in rest:
            key, target = "$ref", self._follow(rest.pop("$ref"), where)
        else:
            key, parts = "allOf", rest.pop("allOf")
            target = parts[0] if isinstance(parts, list) and len(parts) == 1 else None
        if not isinstance(target, Mapping):
            raise SchemaError(f'{where}: "{key}" is supported only when it gives one schema')
        for clash in sorted(
            rest.keys() & target.keys() - _NOTES - {"title", "description", "default"}
        ):
            if rest[clash] != target[clash]:
                raise SchemaError(f'{where}: {quote(clash)} stands both beside and in "{key}"')
        return {**target, **rest}

    def _follow(self, reference: object, where: str) -> object:
        if not isinstance(reference, str) or reference.split("/")[0] != "#":
            raise SchemaError(
                f'{where}: "$ref" must point within the schema, not to {quote(reference)}'
            )
        target: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            try:
                target = target[int(key) if isinstance(target, list) else key]
            except (LookupError, TypeError, ValueError):
                raise SchemaError(f'{where}: "$ref" {quote(reference)} leads nowhere') from None
        return target


def normalise(schema: object, where: str) -> Shape:
    return Reader().normalise(schema, where)


def _settle_keys(shape: Shape, partial: bool, where: str) -> None:
    """Lists every required key of an object, and forbids those that nothing describes."""
    others = shape.get("additionalProperties", True)
    for name in shape.get("required", ()):
        if name not in shape["properties"]:
            if others is False:
                raise SchemaError(f'{where}: {quote(name)} is "required" but is no property')
            shape["properties"][name] = {} if others is True else others
    options = [*shape.get("anyOf", ()), *shape.get("oneOf", ())]
    # Other keys are allowed, but a model that may invent them does.
    if others is True and not partial and not any("properties" in inner for inner in options):
        shape["additionalProperties"] = False


def _own_size(schema: object) -> int:
    members = schema.items() if isinstance(schema, Mapping) else ()
    shown = [
        list(v) if isinstance(v, Mapping) and k == "properties" else v
        for k, v in members
        if k not in _NESTING
    ]
    return 20 + len(str(shown)) // 4


def _keywords(schema: Mapping[str, Any], where: str) -> Shape:
    shape = {k: v for k, v in schema.items() if k not in _NOTES and not str(k).startswith("x-")}
    # Zod and Pydantic say this of a dictionary, though no key in JSON is anything else.
    if shape.get("propertyNames") == {"type": "string"}:
        del shape["propertyNames"]
    for key, value in shape.items():
        if key not in _KEYWORDS:
            raise SchemaError(f"{where}: the keyword {quote(key)} is not supported")
        if not _is_valid(key, value):
            raise SchemaError(f"{where}: {quote(key)} cannot be {quote(value)}")
    kinds = shape.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if kind not in _TYPES:
            raise SchemaError(f"{where}: unknown type {quote(kind)}{suggest(kind, _TYPES)}")
    if not all(
        isinstance(name, str) for name in (*shape.get("required", ()), *shape.get("properties", ()))
    ):
        raise SchemaError(f'{where}: "required" and "properties" must hold names')
    return shape


def _is_valid(key: str, value: Any) -> bool:
    kind = _KEYWORDS[key]
    if kind is int:
        return type(value) is int and value >= 0
    if kind is _NUMBER or key in ("enum", "const"):
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            return False
    return isinstance(value, kind)
