"""One question of a schema, and the choices that it offers."""

import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import attrs

from pcd.errors import quote, suggest
from pcd.structure import Invalid, converter, expect, within

MAX_CHOICES = 100_000

Value = str | int | float | bool | None
Threshold = float | Mapping[str, float] | None
FieldType = Literal["enum", "boolean", "score"]


def as_key(value: Value) -> str:
    """A value as TOML and JSON spell it when it is a key."""
    return value if isinstance(value, str) else json.dumps(value)


def is_value(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, Value)


@attrs.frozen
class Choice:
    value: Value
    description: str | None = None
    examples: tuple[str, ...] = ()
    label: str | None = None
    """What the model sees in place of the value."""

    @property
    def text(self) -> str:
        return self.label or as_key(self.value)


Choices = tuple[Choice, ...]


@attrs.frozen(kw_only=True, eq=False)
class Field:
    name: str
    """The field's id, which the model never sees."""
    type: FieldType
    path: tuple[str, ...]
    """Where the value goes in the output."""
    label: str | None = None
    """The name that the model may see."""
    description: str = ""
    choices: Choices = ()
    levels: Choices = ()
    temperature: float | None = attrs.field(default=None, validator=within(0.001))
    min_prob: Threshold = None
    fallback: Value = None
    proposer: Any = None
    """A proposer's name, dotted path, class or instance."""
    proposer_args: dict[str, Any] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if not self.path:
            raise Invalid("path", "is empty")
        self._check_options()
        self._check_min_prob()

    @cached_property
    def options(self) -> Choices:
        """What the schema offers, whatever the type. A custom proposer may offer others."""
        if self.type != "boolean":
            return self.choices or self.levels
        given = {as_key(choice.value): choice for choice in self.choices}
        return tuple(
            attrs.evolve(given.get(as_key(value), Choice(value)), value=value)
            for value in (True, False)
        )

    def threshold(self, value: Value) -> float | None:
        """The least probability at which the field may answer `value`, if it sets one."""
        if isinstance(self.min_prob, Mapping):
            return self.min_prob.get(as_key(value))
        return self.min_prob

    def _check_options(self) -> None:
        key, other = ("levels", "choices") if self.type == "score" else ("choices", "levels")
        if getattr(self, other):
            raise Invalid(other, f"a field of type {self.type} has {key}, not {other}")
        if not self.options and self.proposer is None:
            raise Invalid(key, "is empty or missing; list at least one")
        seen: set[Value] = set()
        for choice in getattr(self, key):
            spelt = as_key(choice.value)
            if not choice.text.strip():
                raise Invalid(key, "one is empty")
            if self.type == "boolean" and spelt not in ("true", "false"):
                raise Invalid(key, f"a boolean can describe true and false, not {quote(spelt)}")
            if choice.value in seen or spelt in seen:
                raise Invalid(key, f"{quote(choice.value)} appears twice")
            seen.update((choice.value, spelt))

    def _check_min_prob(self) -> None:
        if isinstance(self.min_prob, Mapping) and self.options:
            known = {as_key(choice.value) for choice in self.options}
            for key in sorted(self.min_prob.keys() - known):
                raise Invalid("min_prob", f"{quote(key)} is no choice{suggest(key, known)}")


def _value(data: Any, _: object) -> Any:
    if not is_value(data):
        raise ValueError(f"expected a string, a number or a boolean, got {quote(data)}")
    return data


def _choices(data: Any, _: object) -> Choices:
    """Reads a list of values or of tables, or a table from value to description or table."""
    if len(expect(data, list | tuple | Mapping, "a list or a table")) > MAX_CHOICES:
        raise ValueError(f"has {len(data):,} entries; the limit is {MAX_CHOICES:,}")
    tables: list[object]
    if isinstance(data, Mapping):
        tables = [
            {**(about if isinstance(about, Mapping) else {"description": about}), "value": value}
            for value, about in data.items()
        ]
    else:
        tables = [item if isinstance(item, Mapping | Choice) else {"value": item} for item in data]
    return tuple(converter.structure(tables, list[Choice]))


def _threshold(data: Any, _: object) -> Threshold:
    if isinstance(data, Mapping):
        return {as_key(value): _probability(least) for value, least in data.items()}
    return None if data is None else _probability(data)


def _probability(data: Any) -> float:
    if not 0 <= expect(data, int | float, "a number") <= 1:
        raise ValueError(f"must be from 0 to 1, not {data}")
    return float(data)


converter.register_structure_hook(Value, _value)
converter.register_structure_hook(Threshold, _threshold)
converter.register_structure_hook_func(lambda kind: kind == Choices, _choices)
