"""What the engine returns."""

import heapq
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import attrs

from pcd.errors import PcdError
from pcd.field import Field, Value, as_key
from pcd.interop.classes import instance_of
from pcd.structure import within


@attrs.frozen
class OutputConfig:
    """The `[output]` table."""

    format: Literal["values", "probs", "top_k"] = "probs"
    top_k: int = attrs.field(default=3, validator=within(1))
    min_prob: float = attrs.field(default=0.0, validator=within(0, 1))
    """For the fields and choices that set none of their own."""


@attrs.frozen
class Written:
    """A value that is not one of a list."""

    value: Any
    prob: float
    truncated: bool = False
    span: tuple[int, int] | None = None


@attrs.frozen
class Answer:
    """A field's probabilities, before any threshold."""

    probs: dict[Value, float]
    calibration: str = "none"
    abstain: bool = False
    """The field must abstain, whatever its probabilities."""
    written: Written | None = None


@attrs.frozen
class FieldResult:
    value: Any
    """The most likely value or, when the field abstains, its fallback."""
    prob: float
    """The probability of the most likely value."""
    probs: dict[Value, float]
    abstained: bool
    best: Any
    """The most likely value, even when the field abstains."""
    calibration: str
    field: Field = attrs.field(repr=False, eq=False)
    truncated: bool = False
    """A limit cut the value off. The field abstains, and `best` has what was written."""
    span: tuple[int, int] | None = None
    """Where an extracted value first stands in the context's text."""
    applies: bool = True
    """False when `depends_on` rules the field out. Its value is then null."""

    def top(self, k: int) -> list[tuple[Value, float]]:
        return heapq.nsmallest(k, self.probs.items(), key=lambda item: (-item[1], as_key(item[0])))


@attrs.frozen
class Stats:
    elapsed_ms: float
    forward_passes: int
    """The calls of the language model that the request took part in."""
    tokens_computed: int
    tokens_cached: int
    embedder_calls: int
    messages_dropped: int
    tokens_written: int
    """The length of the open values, with their syntax."""
    tokens_drafted: int
    tokens_accepted: int


@attrs.frozen(eq=False)
class Decision:
    fields: Mapping[str, FieldResult]
    stats: Stats
    output: OutputConfig
    target: type | None = None

    def __getitem__(self, name: str) -> FieldResult:
        return self.fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    @property
    def values(self) -> dict[str, Any]:
        return self.to_dict(OutputConfig("values"))

    @property
    def instance(self) -> Any:
        """The values as an instance of the class that served as the schema."""
        if self.target is None:
            raise PcdError("the schema was not a class; use `values`")
        for name, result in self.fields.items():
            if result.abstained:
                raise PcdError(f"{name} abstained, so there is no {self.target.__name__}")
        return instance_of(self.target, self.values)

    def to_dict(self, output: OutputConfig | None = None) -> dict[str, Any]:
        """The JSON document, shaped by `output` or else by the engine's `[output]` table."""
        document: dict[str, Any] = {}
        for result in self.fields.values():
            parent = document
            *outer, key = result.field.path
            for name in outer:
                parent = parent.setdefault(name, {})
            entry = _entry(result, output or self.output)
            if entry is not None or not result.field.omit_null:
                parent[key] = entry
        return document

    def to_json(self, output: OutputConfig | None = None, indent: int | None = None) -> str:
        text = json.dumps(self.to_dict(output), ensure_ascii=False, indent=indent)
        # A lone surrogate cannot be written as UTF-8, and this is also JSON's escape for it.
        return text.encode(errors="backslashreplace").decode()


def _entry(result: FieldResult, output: OutputConfig) -> Any:
    if output.format == "values":
        return result.value
    entry = {"value": result.value, "prob": result.prob}
    if result.abstained:
        entry |= {"abstained": True, "best": result.best}
    if result.truncated:
        entry["truncated"] = True
    if result.span:
        entry["span"] = list(result.span)
    if not result.applies:
        entry["applies"] = False
    if output.format == "top_k":
        entry["top"] = [{"value": value, "prob": prob} for value, prob in result.top(output.top_k)]
    return entry
