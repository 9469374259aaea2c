"""The rows and the fields to fit, checked before any model runs."""

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from pcd.config import Guarantee
from pcd.errors import quote, suggest
from pcd.evaluation.examples import Example, LabelError, Rows, read_examples
from pcd.fitted.file import is_built_in
from pcd.fitted.guarantee import check_enough, check_record, spell_out
from pcd.fitted.summary import THIN
from pcd.proposers.retrieval.catch_all import catch_all as usual_catch_all
from pcd.proposers.retrieval.similarity import describe
from pcd.schema import StructuredSchema
from pcd.schema.field import Choice, Field, Value, as_key
from pcd.tokens import Ints

MIN_LABELS = 8
MAX_HEAD_CHOICES = 1000

MIN_ROWS = 20
MAX_ROWS = 100_000


@attrs.frozen(eq=False)
class Column:
    field: Field
    choices: tuple[Choice, ...]
    """In a canonical order, so that the schema's order changes nothing."""
    rows: Ints
    labels: Ints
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
    def counts(self) -> Ints:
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


@attrs.frozen(eq=False)
class TrainingSet:
    schema: StructuredSchema
    examples: list[Example]
    """Shuffled, and with each text once: a copy in training would flatter a held-out row."""
    copies: list[tuple[int, Example]]
    """The other rows, each with the place of its text in `examples`."""
    sample: list[Example]
    columns: list[Column]
    catch_alls: Mapping[Column, Value]
    unfitted: Mapping[str, str]

    @classmethod
    def prepare(
        cls,
        rows: Rows,
        schema: StructuredSchema,
        sample: Rows | None = None,
        catch_all: Mapping[str, Value] | None = None,
    ) -> "TrainingSet":
        held = [] if sample is None else _read(sample, schema)
        examples, copies = _training_rows(_read(rows, schema), held)
        reasons = {name: why_unfitted(field, examples) for name, field in schema.fields.items()}
        unfitted = {name: reason for name, reason in reasons.items() if reason}
        # By name, so that the schema's order changes nothing.
        names = sorted(reasons.keys() - unfitted.keys())
        if not names:
            name, reason = next(iter(unfitted.items()))
            raise LabelError(f"no field can be fitted; {name} cannot, since {reason}")
        # Each alone: a fitted field reads only the context, whatever it depends on.
        columns = [Column.of(schema.only([name]).fields[name], examples) for name in names]
        catch_alls = _catch_alls(columns, catch_all or {})
        return cls(schema, examples, copies, held, columns, catch_alls, unfitted)

    def check_guarantees(self, guarantees: Iterable[Guarantee]) -> None:
        """Refuses, before the long work, those that no outcome of it could support."""
        values = {column.field.name: column.values for column in self.columns}
        for guarantee in (each for asked in guarantees for each in spell_out(asked, values)):
            names = {guarantee.field} if guarantee.field else set(values)
            rows = [e.labels for e in self.sample or self.examples if names <= e.labels.keys()]
            if guarantee.field and guarantee.choice is not None:
                rows = [row for row in rows if as_key(row[guarantee.field]) == guarantee.choice]
            check_record(guarantee, (self.schema.fields[name] for name in names))
            check_enough(guarantee, len(rows))


def _read(rows: Rows, schema: StructuredSchema) -> list[Example]:
    examples = read_examples(rows, schema)
    if len(examples) > MAX_ROWS:
        raise LabelError(f"there are {len(examples):,} labelled rows; the limit is {MAX_ROWS:,}")
    for example in examples:
        if example.schema is not schema:
            raise LabelError(f"line {example.line}: has a schema of its own; fitting takes one")
    return examples


def _training_rows(
    examples: list[Example], sample: list[Example]
) -> tuple[list[Example], list[tuple[int, Example]]]:
    kept_apart = {example.context.text for example in sample}
    examples = [example for example in examples if example.context.text not in kept_apart]
    if len(examples) < MIN_ROWS:
        beside = " that are not in the sample" if sample else ""
        raise LabelError(f"fitting needs {MIN_ROWS} labelled rows{beside}, not {len(examples)}")
    by_text: dict[str, Example] = {}
    copies = []
    for example in reversed(examples):  # A later label is taken for a correction.
        if later := by_text.get(example.context.text):
            copies.append(example)
            example = attrs.evolve(later, labels={**example.labels, **later.labels})
        by_text[example.context.text] = example
    distinct = [by_text[text] for text in sorted(by_text)]
    random.Random(0).shuffle(distinct)
    places = {example.context.text: row for row, example in enumerate(distinct)}
    return distinct, [(places[copy.context.text], copy) for copy in copies]


def _catch_alls(columns: Sequence[Column], given: Mapping[str, Value]) -> dict[Column, Value]:
    by_name = {column.field.name: column for column in columns}
    usual = {column: usual_catch_all(column.field) for column in columns}
    found = {column: choice.value if choice else None for column, choice in usual.items()}
    for name, choice in given.items():
        if name not in by_name:
            raise LabelError(f"catch_all: {quote(name)} is no fitted field{suggest(name, by_name)}")
        values = {as_key(value): value for value in by_name[name].values}
        if choice is not None and as_key(choice) not in values:
            raise LabelError(
                f"catch_all: {name} has no choice {quote(choice)}{suggest(choice, values)}"
            )
        found[by_name[name]] = None if choice is None else values[as_key(choice)]
    return found
