"""One field's labels, ready for fitting."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from pcd.evaluation.examples import Example
from pcd.field import Choice, Field, Value, as_key
from pcd.fitting.blend import Indices
from pcd.fitting.file import is_built_in
from pcd.proposers.similarity import describe

MIN_LABELS = 8
MAX_HEAD_CHOICES = 1000
THIN = 3
"""A value with fewer rows than this is thin."""


@attrs.frozen(eq=False)
class Column:
    field: Field
    choices: tuple[Choice, ...]
    """In a canonical order, so that the schema's order changes nothing."""
    rows: Indices
    labels: Indices
    """For each of `rows`, the index of its value."""

    @classmethod
    def of(cls, field: Field, examples: Sequence[Example]) -> "Column":
        choices = field.options
        if field.type != "score":
            choices = tuple(sorted(choices, key=lambda choice: as_key(choice.value)))
        index = {choice.value: at for at, choice in enumerate(choices)}
        rows = [row for row, example in enumerate(examples) if field.name in example.labels]
        labels = [index[examples[row].labels[field.name]] for row in rows]
        return cls(field, choices, np.array(rows, np.intp), np.array(labels, np.intp))

    @property
    def values(self) -> tuple[Value, ...]:
        return tuple(choice.value for choice in self.choices)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.choices))

    @property
    def takes_head(self) -> bool:
        if self.field.type == "boolean":  # Its values have no texts to stand in for rows.
            return bool(self.counts.min() >= THIN)
        return len(self.choices) <= MAX_HEAD_CHOICES

    @property
    def texts(self) -> list[tuple[str, int]]:
        """The choices' own texts, as further examples, so that each choice has at least one."""
        if self.field.type == "boolean":
            return []
        return [(text, at) for at, choice in enumerate(self.choices) for text in describe(choice)]


def why_unfitted(field: Field, examples: Sequence[Example]) -> str | None:
    if not field.is_closed or len(field.options) < 2:
        return "its value is not one of several fixed choices"
    if not is_built_in(field):
        return "its own proposer decides what it may answer"
    labels = [example.labels[field.name] for example in examples if field.name in example.labels]
    if len(labels) < MIN_LABELS:
        return f"it has labels for {len(labels)} different texts, and needs {MIN_LABELS}"
    if len(set(labels)) == 1:
        return "all its labels are the same"
    return None
