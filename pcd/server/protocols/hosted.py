"""What the two hosted protocols have in common: unnamed questions, and sums over their answers."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import attrs
from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema
from pydantic_core import PydanticCustomError

from pcd.errors import quote
from pcd.output.result import Stats
from pcd.schema.field import Value, as_key
from pcd.server.body import TEXT_ONLY
from pcd.server.replies import Refusal
from pcd.server.service import Caller

# The hosted models' families, so that a client's default or pinned name needs no change.
_HOSTED_PREFIXES = ("jev-", "gpt-")

ModelName = Annotated[
    str,
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "string", "pattern": f"^({'|'.join(_HOSTED_PREFIXES)})"},
                {"type": "string", "description": "The loaded model's name."},
            ],
            "examples": ["jev-latest"],
        }
    ),
]
Option = tuple[str, str | None]
"""A name and a description."""


class Lenient(BaseModel):
    """Converts no value, and ignores unknown keys, which real clients send."""

    model_config = ConfigDict(strict=True, extra="ignore")


def refusing(kind: str) -> BeforeValidator:
    """Says why a member of a union that is told by `type`, and needs images, is left out."""

    def check(data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") == kind:
            raise PydanticCustomError("unsupported", f"{kind} needs images, and {TEXT_ONLY}")
        return data

    return BeforeValidator(check)


def as_text(content: Any) -> str:
    """JSON that describes a question or an option, in the prose that a small model reads best."""
    if isinstance(content, dict):
        return "\n".join(f"{key}: {as_key(value)}" for key, value in content.items())
    if isinstance(content, list):
        return "\n".join(map(as_key, content))
    return "" if content is None else as_key(content)


@attrs.frozen
class Question:
    """The table of a field with no name, and its values in the request's order."""

    table: dict[str, Any]
    values: Sequence[Value]

    @classmethod
    def yes_or_no(cls, text: str, yes: str = "", no: str = "") -> "Question":
        choices = {"true": yes or None, "false": no or None}
        return cls({"type": "boolean", "description": text, "choices": choices}, (True, False))

    @classmethod
    def choice(cls, text: str, options: Sequence[Option]) -> "Question":
        values, choices = _choices(options)
        return cls({"type": "enum", "description": text, "choices": choices}, values)

    @classmethod
    def score(cls, text: str, options: Sequence[Option]) -> "Question":
        values, levels = _choices(options)
        return cls({"type": "score", "description": text, "levels": levels}, values)


def _choices(options: Sequence[Option]) -> tuple[Sequence[Value], list[dict[str, Any]]]:
    names = [name for name, _ in options]
    if len(set(names)) == len(names) and all(map(str.strip, names)):
        return names, [{"value": name, "description": about} for name, about in options]
    # A blank or repeated name cannot be a value, but the model can be shown it as a label.
    return range(len(options)), [
        {"value": index, "label": name if name.strip() else json.dumps(name), "description": about}
        for index, (name, about) in enumerate(options)
    ]


@attrs.frozen
class Distribution:
    """The probabilities of a question's options, in the request's order; yes comes before no."""

    probs: Sequence[float]

    @property
    def best(self) -> int:
        return self.probs.index(max(self.probs))

    @property
    def mean(self) -> float:
        return sum(level * prob for level, prob in enumerate(self.probs))

    @property
    def choice_confidence(self) -> float:
        """How far the top probability has come from an even split towards certainty."""
        even = 1 / len(self.probs)
        return _clamp((max(self.probs) - even) / (1 - even)) if even < 1 else 1.0

    @property
    def score_confidence(self) -> float:
        """One less the spread around the best level, as a share of an even split's spread."""
        count, best = len(self.probs), self.best
        spread = sum(prob * abs(level - best) for level, prob in enumerate(self.probs))
        even = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
        return _clamp(1 - spread / even) if even else 1.0


def _clamp(value: float) -> float:
    return min(1.0, max(0.0, value))


async def ask(
    caller: Caller, model: str, context: object, questions: Sequence[Question]
) -> tuple[list[Distribution], Stats]:
    """The engine is never told the caller's ids, so they cannot reach the model."""
    _check_model(model, caller)
    schema = {str(i): {**question.table, "label": None} for i, question in enumerate(questions)}
    decision = await caller.wait(caller.engine.submit(context, schema, namespace=caller.namespace))
    distributions = [
        Distribution([_clamp(decision[name].probs.get(value, 0.0)) for value in question.values])
        for name, question in zip(schema, questions, strict=True)
    ]
    return distributions, decision.stats


def _check_model(name: str, caller: Caller) -> None:
    if name not in (caller.model, caller.engine.model.name) and not name.startswith(
        _HOSTED_PREFIXES
    ):
        problem = f"the server runs {quote(caller.model)}, and cannot load {quote(name)}"
        raise Refusal(400, "api_usage_error", f'{problem}; ask for that, or for "jev-latest"')
