"""Gathers the held-out answers that guarantees rest on."""

from collections import defaultdict
from collections.abc import Mapping

import attrs
import numpy as np

from pcd.evaluation.examples import Example
from pcd.fitting.blend import Floats
from pcd.fitting.column import Column
from pcd.fitting.fitted import Fitted
from pcd.fitting.guarantee import Evidence
from pcd.fitting.lesson import Lesson
from pcd.fitting.measuring import Meter
from pcd.fitting.model import FittedModel
from pcd.schema import StructuredSchema


def from_training(lesson: Lesson, probs: Mapping[Column, Floats]) -> dict[str, Evidence]:
    """`probs` are for each column's first rows.

    A text's further copies count only where they are answered wrongly. That errs on the safe side,
    whether the text is really that common or was merely pasted twice.
    """
    found = {column: _evidence(column, scores) for column, scores in probs.items()}
    places = {c: {row: at for at, row in enumerate(e.rows.tolist())} for c, e in found.items()}
    added: dict[Column, list[tuple[int, int, float, bool]]] = defaultdict(list)
    for serial, (row, copy) in enumerate(lesson.copies, len(lesson.examples)):
        entries = {}
        for column, held in found.items():
            if column.field.name in copy.labels and (at := places[column].get(row)) is not None:
                right = column.choices[held.answers[at]].value == copy.labels[column.field.name]
                entries[column] = (serial, held.answers[at], held.probs[at], right)
        if not all(right for *_, right in entries.values()):
            for column, entry in entries.items():
                added[column].append(entry)
    for column, more in added.items():
        parts = zip(attrs.astuple(found[column]), zip(*more, strict=True), strict=True)
        found[column] = Evidence(*(np.append(old, new) for old, new in parts))
    return {column.field.name: held for column, held in found.items()}


def from_sample(sample: list[Example], model: FittedModel, meter: Meter) -> dict[str, Evidence]:
    schema = Fitted(StructuredSchema(model.definitions), model)
    examples = [attrs.evolve(example, schema=schema) for example in sample]
    probs: dict[str, list[list[float]]] = {name: [] for name in model.fields}
    for decision, example in zip(
        meter.decide(examples, "Checking the sample"), sample, strict=True
    ):
        for name in probs.keys() & example.labels.keys():
            probs[name].append([decision[name].probs[v] for v in model.fields[name].values])
    columns = {name: Column.of(field, sample) for name, field in model.definitions.items()}
    return {
        name: _evidence(column, np.reshape(probs[name], (-1, len(column.choices))))
        for name, column in columns.items()
    }


def _evidence(column: Column, probs: Floats) -> Evidence:
    answers, size = probs.argmax(1), len(probs)
    return Evidence(column.rows[:size], answers, probs.max(1), answers == column.labels[:size])
