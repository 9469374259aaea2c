"""Reads plain data into attrs classes, strictly, with errors that say where."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import homogenous_tuple_structure_factory
from cattrs.gen import make_dict_structure_fn

from pcd.errors import SchemaError, first_line, quote, suggest

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

converter = cattrs.Converter(forbid_extra_keys=True)


class Invalid(SchemaError):
    """Raised by a class's own checks, to blame one of its keys."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


def structure(data: object, kind: type[T], where: str = "") -> T:
    """Builds `kind` from `data`. `where` is the dotted path of `data` itself."""
    try:
        return converter.structure(data, kind)
    except (cattrs.BaseValidationError, SchemaError, ValueError) as error:
        raise SchemaError(_describe(error, where)) from None


def within(low: float, high: float = math.inf) -> Callable[[Any, Any, Any], None]:
    """An attrs validator for a number, or None, in a closed range."""

    def check(_: object, attribute: "attrs.Attribute[Any]", value: float | None) -> None:
        if value is not None and not low <= value <= high:
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise Invalid(attribute.name, f"must be {bounds}, not {value}")

    return check


def expect(value: Any, kinds: Any, name: str) -> Any:
    """Returns `value` if it is one of `kinds`, which a message calls `name`."""
    if not isinstance(value, kinds) or (isinstance(value, bool) and kinds is not bool):
        raise ValueError(f"expected {name}, got {quote(value)}")
    return value


def _describe(error: BaseException, where: str) -> str:
    def inside(key: object) -> str:
        return f"{where}.{key}" if where else str(key)

    if isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
        # A misspelt key also shows as a missing one, and the spelling is the better clue.
        extra = [e for e in error.exceptions if isinstance(e, cattrs.ForbiddenExtraKeysError)]
        noted, plain = error.group_exceptions()
        if extra or not noted:
            return _describe((extra or plain)[0], where)
        cause, note = noted[0]
        key = note.name if isinstance(note, cattrs.AttributeValidationNote) else note.index
        return _describe(cause, inside(key))
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        key = min(map(str, error.extra_fields))
        place = f" in [{where}]" if where else ""
        return f"unknown key {quote(key)}{place}{suggest(key, attrs.fields_dict(error.cl))}"
    if isinstance(error, Invalid):
        return f"{inside(error.key)}: {error.problem}"
    problem = "is missing" if isinstance(error, KeyError) else first_line(error)
    return f"{where}: {problem}" if where else problem


def _number(value: Any, _: object) -> float:
    if not abs(expect(value, int | float, "a number")) < 1e308:
        raise ValueError(f"expected a finite number, got {quote(value)}")
    return float(value)


def _literal(value: Any, kind: Any) -> Any:
    if value not in get_args(kind):
        raise ValueError(f"unknown value {quote(value)}{suggest(value, get_args(kind))}")
    return value


def _is_generic(origin: object, kind: object) -> bool:
    return get_origin(kind) is origin


def _is_optional(kind: Any) -> bool:
    members = get_args(kind)
    return get_origin(kind) in (Union, UnionType) and len(members) == 2 and NoneType in members


def _optional(value: Any, kind: Any) -> Any:
    return None if value is None else converter.structure(value, get_args(kind)[0])


def _table(kind: type) -> Hook:
    read: Hook = make_dict_structure_fn(kind, converter)
    return lambda value, _: (
        value if isinstance(value, kind) else read(expect(value, Mapping, "a table"), kind)
    )


def _list(kind: type) -> Hook:
    read = homogenous_tuple_structure_factory(kind, converter)
    return lambda value, _: read(expect(value, list | tuple, "a list"), kind)


def _exactly(kind: type, name: str, value: Any, _: object) -> Any:
    return expect(value, kind, name)


# By default cattrs coerces: "false" would become True, and "abc" a list of three letters.
converter.register_structure_hook(str, partial(_exactly, str, "a string"))
converter.register_structure_hook(int, partial(_exactly, int, "a whole number"))
converter.register_structure_hook(bool, partial(_exactly, bool, "true or false"))
converter.register_structure_hook(float, _number)
converter.register_structure_hook_func(partial(_is_generic, Literal), _literal)
converter.register_structure_hook_func(_is_optional, _optional)
converter.register_structure_hook_factory(attrs.has, _table)
converter.register_structure_hook_factory(partial(_is_generic, tuple), _list)
