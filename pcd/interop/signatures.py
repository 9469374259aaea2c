"""The parameters of functions and classes, with their annotations resolved."""

import dataclasses
import inspect
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

import attrs

from pcd.errors import SchemaError, first_line


def read_signature(function: Any, where: str) -> dict[str, inspect.Parameter]:
    """The parameters that the model fills in, each with its type as its annotation."""
    try:
        if is_typed_dict(function):
            return {parameter.name: parameter for parameter in _keys(function)}
        # What the caller has bound, such as a user's id, is not the model's to change.
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = [
            p
            for p in inspect.signature(function).parameters.values()
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in bound
        ]
        hints = _hints(function.func if isinstance(function, partial) else function, parameters)
    except Exception as error:  # An annotation in quotes is code, and may raise anything.
        raise SchemaError(f"{where}: cannot read its annotations: {first_line(error)}") from error
    return {p.name: p.replace(annotation=hints.get(p.name, Any)) for p in parameters}


def _hints(function: Any, parameters: Sequence[inspect.Parameter]) -> dict[str, Any]:
    # Only these are resolved, since a return type is often imported for type checkers alone.
    given = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    hints = {}
    if fields := declared_fields(function):
        # A member is resolved in the module of the class that declares it, which may be a base.
        members = get_type_hints(function, include_extras=True)
        aliases = {field.name: alias for alias, field in fields.items()}
        hints = {aliases.get(name, name): kind for name, kind in members.items()}
    rest = SimpleNamespace(__annotations__={k: v for k, v in given.items() if k not in hints})
    module = sys.modules.get(function.__module__)
    names = getattr(inspect.unwrap(function), "__globals__", getattr(module, "__dict__", {}))
    hints |= get_type_hints(rest, names, include_extras=True)
    return {k: v.type if isinstance(v, dataclasses.InitVar) else v for k, v in hints.items()}


def _keys(kind: Any) -> Iterator[inspect.Parameter]:
    """The keys of a TypedDict, which has no signature of its own."""
    for name, hint in get_type_hints(kind, include_extras=True).items():
        # `__required_keys__` does not see a mark that stands in a postponed annotation.
        is_marked = (mark := get_origin(hint)) in (Required, NotRequired)
        is_required = mark is Required if is_marked else name in kind.__required_keys__
        yield inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if is_required else None,
            annotation=get_args(hint)[0] if is_marked else hint,
        )


def declared_fields(kind: Any) -> dict[str, Any]:
    """The fields of a dataclass or an attrs class, by the name that its constructor takes."""
    if isinstance(kind, type) and attrs.has(kind):
        return {field.alias: field for field in attrs.fields(kind)}
    return {f.name: f for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}


def is_typed_dict(kind: object) -> bool:
    # `typing.is_typeddict` misses that of typing_extensions, which Pydantic asks for.
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")
