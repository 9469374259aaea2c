"""What the engine returns: a decision, or a tool call."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from pcd.errors import PcdError
from pcd.output.assembler import to_document
from pcd.output.result import FieldResult, Generated, OutputConfig, Stats
from pcd.schema.python_types import apply, instance_of, is_record
from pcd.schema.tools import Tool
from pcd.validation import within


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
        return to_document(self.fields.values(), output or self.output)

    def to_json(self, output: OutputConfig | None = None, indent: int | None = None) -> str:
        text = json.dumps(self.to_dict(output), ensure_ascii=False, indent=indent)
        # A lone surrogate cannot be written as UTF-8, and this is also JSON's escape for it.
        return text.encode(errors="backslashreplace").decode()


@attrs.frozen
class CallOptions:
    allow_none: bool = False
    """Lets the model answer that no tool fits."""
    min_prob: float = attrs.field(default=0.0, validator=within(0, 1))
    """With less confidence, the call abstains."""
    max_tokens: int = attrs.field(default=512, validator=within(1))


@attrs.frozen(eq=False)
class Call:
    name: str | None
    """None when no tool fits, or when the call abstains."""
    arguments: dict[str, Any]
    confidence: float
    """The probability of the tool, times that of its arguments."""
    abstained: bool
    truncated: bool
    """A limit cut the arguments off, and so the call abstains."""
    tool: FieldResult
    """The choice of tool, with every tool's probability."""
    best_arguments: Any
    """What was written, even when the call abstains. Nothing is written for an unsure tool."""
    stats: Stats
    _function: Callable[..., Any] | None = attrs.field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        choice: FieldResult,
        tool: Tool | None,
        written: Generated,
        options: CallOptions,
        stats: Stats,
    ) -> "Call":
        confidence = choice.prob * written.prob
        abstained = choice.abstained or written.truncated or confidence < options.min_prob
        chosen = None if abstained else tool
        return cls(
            name=chosen.name if chosen else None,
            arguments=written.value if chosen else {},
            confidence=confidence,
            abstained=abstained,
            truncated=written.truncated,
            tool=choice,
            best_arguments=written.value,
            stats=stats,
            function=chosen.function if chosen else None,
        )

    def run(self) -> Any:
        """Calls the chosen Python function with the arguments, as the types that it declares."""
        if self._function is None:
            raise PcdError("there is nothing to run: no tool that is a Python function was chosen")
        if is_record(self._function):
            return instance_of(self._function, self.arguments)
        return apply(self._function, self.arguments)

    def to_dict(self) -> dict[str, Any]:
        keys = ("name", "arguments", "confidence", "abstained", "truncated")
        return {key: getattr(self, key) for key in keys}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
