"""What is decided: the published scenarios in configs/, and public labelled sets."""

import json
import os
import random
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import pytest

ROOT = Path(__file__).parent.parent
CONFIGS = ROOT / "configs"
DATA = Path(os.environ.get("PCD_DATA") or ROOT / "data")  # See docs/benchmark-data.md.

SCENARIOS = ("fraud", "code_audit", "tariff", "support_triage")
DATA_SETS = ("nlupp", "nlupp28", "ag_news", "banking77", "boolq", "tariff_full")
# tariff_full is a schema only, under which the rows of tariff are valid.
_ROWS_OF = {"tariff_full": "tariff"}

# The context of every untimed first call, which leaves no timed row in a cache.
WARM_UP = "Good morning. I have a short question about my account and the parcel that I sent."


@attrs.frozen
class Question:
    """A field, as the rivals see it. `lines` shows each value, with its description if any."""

    name: str
    text: str
    values: tuple[str | bool, ...]
    lines: tuple[str, ...]

    @classmethod
    def of(cls, name: str, field: Mapping[str, Any]) -> "Question":
        if field["type"] == "boolean":
            return cls(name, field["description"], (True, False), ())
        values = field.get("choices") or field["levels"]
        lines = [f"{v}: {values[v]}" for v in values] if isinstance(values, dict) else values
        return cls(name, field["description"], tuple(values), tuple(lines))

    @property
    def is_boolean(self) -> bool:
        return not self.lines


@attrs.frozen
class Row:
    context: str
    labels: Mapping[str, object] = attrs.field(factory=dict)

    def accuracy(self, answers: Mapping[str, object]) -> float:
        """The share of fields that are right."""
        right = [answers.get(name) == label for name, label in self.labels.items()]
        return sum(right) / len(right)


@attrs.frozen
class Workload:
    name: str
    schema: dict[str, dict[str, Any]]
    rows: list[Row]

    @property
    def questions(self) -> list[Question]:
        return [Question.of(name, field) for name, field in self.schema.items()]

    @property
    def contexts(self) -> list[str]:
        return [row.context for row in self.rows]

    @property
    def title(self) -> str:
        first, *others = self.questions
        if others:
            return f"{self.name}, {len(self.schema)} fields"
        return f"{self.name}, " + (
            "1 boolean" if first.is_boolean else f"{len(first.values):,} choices"
        )


def load(name: str, split: str = "test") -> Workload:
    """A scenario with its samples, or a data set, which skips the benchmark if it is absent."""
    if name in SCENARIOS:
        config = tomllib.loads((CONFIGS / f"{name}.toml").read_text(encoding="utf-8"))
        samples = sorted((CONFIGS / "samples" / name).glob("*.txt"))
        rows = [Row(sample.read_text(encoding="utf-8").strip()) for sample in samples]
        return Workload(name, config["fields"], rows)
    schema = json.loads(data_file(name, "schema.json").read_bytes())
    lines = data_file(_ROWS_OF.get(name, name), f"{split}.jsonl").read_bytes().splitlines()
    return Workload(name, schema, [Row(r["context"], r["labels"]) for r in map(json.loads, lines)])


def data_file(data_set: str, name: str) -> Path:
    path = DATA / data_set / name
    if not path.exists():
        pytest.skip(f"{path} is absent; see docs/benchmark-data.md")
    return path


def prose(tokenizer: Any, tokens: int, seed: int) -> str:
    """A text of that many tokens: the scenarios' sentences, in an order that `seed` picks."""
    sentences = [
        s
        for name in ("fraud", "support_triage")
        for text in load(name).contexts
        for s in text.split(". ")
    ]
    # No sentence is shorter than two tokens.
    text = ". ".join([f"Case {seed}", *random.Random(seed).choices(sentences, k=tokens // 2)])
    return str(
        tokenizer.decode(tokenizer.encode(text, add_special_tokens=False, verbose=False)[:tokens])
    )
