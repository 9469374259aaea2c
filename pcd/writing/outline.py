"""A JSON Schema in words, in far fewer tokens than its JSON."""

import json
from collections.abc import Iterator

from pcd.writing.limits import Shape


def outline(shape: Shape, indent: str = "") -> Iterator[str]:
    """A line for each property, with those of the objects inside it below."""
    for inner in (shape.get("items"), *shape.get("anyOf", ()), *shape.get("oneOf", ())):
        if isinstance(inner, dict):
            yield from outline(inner, indent)
    for name, inner in shape.get("properties", {}).items():
        optional = "" if name in shape.get("required", ()) else ", optional"
        about = f": {inner['description']}" if inner.get("description") else ""
        yield f"{indent}- {name} ({kind_of(inner)}{optional}){about}"
        yield from outline(inner, f"{indent}  ")


def kind_of(shape: Shape) -> str:
    if "enum" in shape or "const" in shape:
        values = shape.get("enum") or [shape.get("const")]
        return " or ".join(json.dumps(value, ensure_ascii=False) for value in values)
    if options := shape.get("anyOf") or shape.get("oneOf"):
        return " or ".join(map(kind_of, options))
    if isinstance(shape.get("items"), dict):
        return f"list of {kind_of(shape['items'])}"
    kind = shape.get("format") or shape.get("type", "any")
    return kind if isinstance(kind, str) else " or ".join(kind)
