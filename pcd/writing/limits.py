"""The parts of a JSON Schema that a grammar cannot keep honestly, and are kept afterwards."""

import json
import math
from collections.abc import Mapping
from typing import Any

Shape = Mapping[str, Any]

# Room for one more token, whichever the model wants.
_OVERRUN = 32


def loosen(shape: Shape) -> dict[str, Any]:
    """The shape to write under.

    A free string may run past its limit. A grammar would close it silently, and only the
    overrun shows that the model had more to say.
    """
    loose = dict(shape)
    # Repeats can be dropped afterwards, unless that might leave too few items. The keyword
    # then stays, and the grammar refuses it by name.
    if not shape.get("uniqueItems") or shape.get("minItems", 0) <= 1:
        loose.pop("uniqueItems", None)
    if _is_free_text(shape):
        loose["maxLength"] += _OVERRUN
    if "properties" in shape:
        loose["properties"] = {key: loosen(inner) for key, inner in shape["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(shape.get(key), Mapping):
            loose[key] = loosen(shape[key])
    for key in ("prefixItems", "anyOf") if _sole_option(shape) else ("prefixItems",):
        if key in shape:
            loose[key] = [loosen(inner) for inner in shape[key]]
    return loose


def tighten(value: Any, shape: Shape) -> tuple[Any, bool]:
    """Makes a value written under `loosen(shape)` fit `shape`. Also says whether it is whole."""
    shape = _sole_option(shape) or shape
    if isinstance(value, str) and _is_free_text(shape):
        return value[: shape["maxLength"]], len(value) <= shape["maxLength"]
    if isinstance(value, float):
        return (value, True) if math.isfinite(value) else (None, False)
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
        return values, all(ok for _, ok in items)
    return value, True


def _is_free_text(shape: Shape) -> bool:
    fixed = shape.keys() & {"pattern", "format", "enum", "const"}
    return "maxLength" in shape and not fixed and shape.get("minLength") != shape["maxLength"]


def _sole_option(shape: Shape) -> Shape | None:
    """What a shape that is "this or null" has besides null."""
    options = [option for option in shape.get("anyOf", ()) if option.get("type") != "null"]
    return options[0] if len(options) == 1 else None


def _or_anything(shape: object) -> Shape:
    return shape if isinstance(shape, Mapping) else {}
