"""The parts of a JSON Schema that a grammar cannot keep honestly, and are kept afterwards."""

import json
import math
import operator
from collections.abc import Mapping
from typing import Any

Shape = Mapping[str, Any]

# Room for one more token, whichever the model wants.
_OVERRUN = 32
# A grammar rounds a larger bound, or refuses it.
_EXACT = 2**53
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
# These say what a string is for. Any string fits them.
_PURPOSES = ("password", "path", "file-path", "directory-path")
_LISTS = ("prefixItems", "anyOf", "oneOf")
_TYPES = {str: "string", list: "array", dict: "object", int: "integer", float: "number"}


def loosen(shape: Shape) -> dict[str, Any]:
    """The shape to write under.

    A string may run past its limit. A grammar would close it silently, and only the
    overrun shows that the model had more to say.
    """
    loose = {k: v for k, v in shape.items() if k not in _BOUNDS or abs(v) <= _EXACT}
    if shape.get("format") in _PURPOSES:
        del loose["format"]
    # Repeats can be dropped afterwards, unless that might leave too few items or move one that
    # has a place. The keyword then stays, and the grammar refuses it by name.
    is_plain = shape.get("minItems", 0) <= 1 and not shape.keys() & set(_LISTS)
    if is_plain or not shape.get("uniqueItems"):
        loose.pop("uniqueItems", None)
    if _is_free_text(shape):
        loose["maxLength"] += _OVERRUN
    if "properties" in shape:
        loose["properties"] = {key: loosen(inner) for key, inner in shape["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(shape.get(key), Mapping):
            loose[key] = loosen(shape[key])
    for key in _LISTS if _by_type(shape) else ("prefixItems",):
        if key in shape:
            loose[key] = [loosen(inner) for inner in shape[key]]
    return loose


def tighten(value: Any, shape: Shape) -> tuple[Any, bool]:
    """Makes a value written under `loosen(shape)` fit `shape`. Also says whether it is whole."""
    whole = True
    if option := _by_type(shape).get(_TYPES.get(type(value))):
        value, whole = tighten(value, option)
    value, fits = _fit(value, shape)
    return value, whole and fits


def _fit(value: Any, shape: Shape) -> tuple[Any, bool]:
    if isinstance(value, str) and _is_free_text(shape):
        return value[: shape["maxLength"]], len(value) <= shape["maxLength"]
    if isinstance(value, float) and not math.isfinite(value):
        return None, False
    if type(value) in (int, float):
        return value, all(test(value, shape[key]) for key, test in _BOUNDS.items() if key in shape)
    if isinstance(value, dict):
        shapes = shape.get("properties", {})
        others = _or_anything(shape.get("additionalProperties"))
        members = {key: tighten(inner, shapes.get(key, others)) for key, inner in value.items()}
        return {k: v for k, (v, _) in members.items()}, all(ok for _, ok in members.values())
    if isinstance(value, list):
        shapes = [*shape.get("prefixItems", ()), *[_or_anything(shape.get("items"))] * len(value)]
        items = list(map(tighten, value, shapes))
        values = [item for item, _ in items]
        if shape.get("uniqueItems"):
            values = list({json.dumps(item, sort_keys=True): item for item in values}.values())
        return values, all(ok for _, ok in items) and len(values) >= shape.get("minItems", 0)
    return value, True


def _is_free_text(shape: Shape) -> bool:
    fixed = shape.keys() & {"enum", "const"}
    return "maxLength" in shape and not fixed and shape.get("minLength") != shape["maxLength"]


def _by_type(shape: Shape) -> dict[str | None, Shape]:
    """The options of a union, if a value's type alone tells which of them it was written under."""
    options = [*shape.get("anyOf", ()), *shape.get("oneOf", ())]
    typed = {option["type"]: option for option in options if isinstance(option.get("type"), str)}
    if len(typed) < len(options) or {"integer", "number"} <= typed.keys():
        return {}
    return {"integer": typed.get("number", {}), **typed} if typed else {}


def _or_anything(shape: object) -> Shape:
    return shape if isinstance(shape, Mapping) else {}
