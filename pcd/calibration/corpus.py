"""The built-in probes: short generic texts with model-written labels."""

import hashlib
import random
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from pcd.proposers.base import Layout
from pcd.schema import StructuredSchema
from pcd.schema.field import Field, Value

LAYOUTS_VERSION = 1
"""Raise it when a proposer asks in a new way, so that saved calibrations lapse."""

_FOLDER = Path(__file__).parent / "probes"
# Together about 10,000 tokens.
_QUICK_TEXTS: Mapping[Layout, int] = {
    "boolean": 50,
    "enum": 24,
    "long_enum": 24,
    "score": 24,
    "blend": 20,
    "shortlist": 50,
}
_LIST_KINDS = ("enum", "long_enum", "score", "blend", "shortlist")
# In real use a flag is true about one time in eight, and a question about a passage over half the
# time. A passage has one label where a text with flags has ten, so it counts for more.
_FLAG_WEIGHTS: Mapping[Value, float] = {True: 0.7, False: 1.0}
_PASSAGE_WEIGHTS: Mapping[Value, float] = {True: 3.3, False: 2.7}


@attrs.frozen(eq=False)
class Probe:
    context: object
    labels: Mapping[Field, Value]
    group: int | str
    """Probes that are alike, and so are held out together."""
    weights: Mapping[Value, float] = attrs.field(factory=dict)
    """How much each label counts, if not once."""


def probes_for(layout: Layout, thorough: bool) -> list[Probe]:
    """All of them, or a fixed sample."""
    probes = [*_sets(layout), *([*_flags(), *_passages()] if layout == "boolean" else [])]
    if thorough:
        return probes
    chosen = random.Random(0).sample(range(len(probes)), _QUICK_TEXTS[layout])
    return [probes[index] for index in sorted(chosen)]


def task_probes(each: int | None, lists: bool = True) -> list[Probe]:
    """Decisions of many kinds, each kind a group: all, or a fixed sample of `each` of a kind.

    With `lists`, the plain choices and scales of the other probes are further kinds.
    """
    kinds = sorted(f"tasks/{file.stem}" for file in _FOLDER.glob("tasks/*.toml"))
    chosen = []
    for kind in (*kinds, *(_LIST_KINDS if lists else ())):
        probes = [
            # A text counts once, however many labels it has.
            Probe(p.context, p.labels, kind, dict.fromkeys(p.labels.values(), 1 / len(p.labels)))
            for p in _sets(kind)
        ]
        chosen += random.Random(0).sample(probes, each) if each else probes
    return chosen


def digest() -> str:
    """Of the worksheet format's probes. Stored files hold it, so those must not change."""
    texts = (file.read_text(encoding="utf-8") for file in sorted(_FOLDER.glob("*.toml")))
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def _sets(name: str) -> Iterator[Probe]:
    for group, table in enumerate(_read(name)["sets"]):
        fields = StructuredSchema(table["fields"]).fields
        for text, labels in table["rows"]:
            yield Probe(text, {fields[key]: label for key, label in labels.items()}, group)


def _flags() -> Iterator[Probe]:
    for group, table in enumerate(_read("flags")["sets"]):
        flags = {
            name: [_boolean(name, wording) for wording in wordings]
            for name, wordings in table["flags"].items()
        }
        for row, (text, true, *unclear) in enumerate(table["rows"]):
            labels: dict[Field, Value] = {
                fields[turn % len(fields)]: name in true
                for turn, (name, fields) in enumerate(flags.items(), row)
                if not any(name in names for names in unclear)
            }
            yield Probe(text, labels, group, _FLAG_WEIGHTS)


def _passages() -> Iterator[Probe]:
    table = _read("passages")
    forms, fields = table["forms"], [_boolean("answer", wording) for wording in table["wordings"]]
    for row, (passage, *questions) in enumerate(table["rows"]):
        for question, label in zip(questions, (True, False), strict=True):
            text = forms[row % len(forms)].format(passage=passage, question=question)
            field = fields[row % len(fields)]
            if row % 3 == 0:
                text, field = passage, _boolean("answer", question)
            yield Probe(text, {field: label}, row, _PASSAGE_WEIGHTS)


def _boolean(name: str, wording: str) -> Field:
    name, description = (wording, "") if "_" in wording else (name, wording)
    return StructuredSchema({name: {"type": "boolean", "description": description}}).fields[name]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
