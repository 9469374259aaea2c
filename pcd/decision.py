"""What the engine returns."""

import heapq
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import attrs

from pcd.field import Value, as_key
from pcd.structure import within


@attrs.frozen
class OutputConfig:
    """The `[output]` table."""

    format: Literal["values", "probs", "top_k"] = "probs"
    top_k: int = attrs.field(default=3, validator=within(1))
    min_prob: float = attrs.field(default=0.0, validator=within(0, 1))
    """For the fields and choices that set none of their own."""


@attrs.frozen
class Answer:
    """A field's probabilities, before any threshold."""

    probs: dict[Value, float]
    calibration: str = "none"
    abstain: bool = False
    """The field must abstain, whatever its probabilities."""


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
    path: tuple[str, ...]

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


@attrs.frozen(eq=False)
class Decision:
    fields: Mapping[str, FieldResult]
    stats: Stats
    output: OutputConfig

    def __getitem__(self, name: str) -> FieldResult:
        return self.fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    @property
    def values(self) -> dict[str, Any]:
        return self.to_dict(OutputConfig("values"))

    def to_dict(self, output: OutputConfig | None = None) -> dict[str, Any]:
        """The JSON document, shaped by `output` or else by the engine's `[output]` table."""
        document: dict[str, Any] = {}
        for result in self.fields.values():
            parent = document
            for key in result.path[:-1]:
                parent = parent.setdefault(key, {})
            parent[result.path[-1]] = _entry(result, output or self.output)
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
    if output.format == "top_k":
        entry["top"] = [{"value": value, "prob": prob} for value, prob in result.top(output.top_k)]
    return entry
