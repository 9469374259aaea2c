"""Fits a schema to labelled rows, and gathers the held-out answers that guarantees rest on."""

from collections import defaultdict
from collections.abc import Mapping

import attrs
import numpy as np

from pcd.decoding.decider import Decider
from pcd.decoding.runtime import Runtime
from pcd.evaluation.examples import Example, Progress
from pcd.evaluation.metrics import FieldReport, Outcome, brier_score, measure
from pcd.fitted.guarantee import HeldOut
from pcd.fitted.model import FittedModel
from pcd.fitted.origin import origin_of
from pcd.fitted.schema import Fitted
from pcd.fitted.summary import THIN, FieldSummary, Summary
from pcd.schema import StructuredSchema
from pcd.schema.field import Value
from pcd.tokens import Floats
from pcd.training.dataset import Column, TrainingSet
from pcd.training.extract import FeatureExtractor, TokenBudget
from pcd.training.search import train_heads
from pcd.training.selection import choose, raise_thin, readout_may_help

# Every field gets a first look, which is also its result before fitting.
FIRST_LOOK = TokenBudget(tokens=5_000, least=20, most=100)
CLOSER_LOOK = TokenBudget(tokens=15_000, least=100, most=500)


def fit(
    engine: Decider, runtime: Runtime, dataset: TrainingSet, progress: Progress | None = None
) -> Fitted:
    extractor = FeatureExtractor(engine, runtime, dataset.examples, progress)
    heads = train_heads(extractor, [column for column in dataset.columns if column.takes_head])
    nothing = {column: np.empty((0, len(column.choices))) for column in dataset.columns}
    readouts = extractor.readout(nothing, FIRST_LOOK, "Trying the readout")
    promising = {
        c: r for c, r in readouts.items() if readout_may_help(c, heads.by_column.get(c), r)
    }
    readouts |= extractor.readout(promising, CLOSER_LOOK, "Weighing the readout")

    fields, probs, summaries = {}, {}, {}
    for column, readout in readouts.items():
        name, catch_all = column.field.name, dataset.catch_alls[column]
        chosen = choose(column, heads.by_column.get(column), readout, column in promising)
        chosen = raise_thin(column, chosen, catch_all)
        fields[name] = chosen.model
        probs[column] = chosen.model.conclude(chosen.held_out)
        summaries[name] = FieldSummary(
            method=chosen.model.method,
            before=_report_on(column, np.exp(readout), dataset.examples),
            after=_report_on(column, probs[column], dataset.examples),
            thin=_thin_values(column),
            catch_all=catch_all if chosen.model.catch_all else None,
        )
    blocks = sorted({block for field in fields.values() for block in field.head.weights})
    model = FittedModel(
        origin=origin_of(runtime, fields),
        prefix=heads.prefix,
        scalers={block: heads.scalers[block] for block in blocks},
        definitions={column.field.name: column.field for column in dataset.columns},
        fields=fields,
        evidence=_from_training(dataset, probs),
    )
    if dataset.sample:
        model = attrs.evolve(model, evidence=_from_sample(dataset.sample, model, extractor))
    return Fitted(dataset.schema, model, Summary(summaries, dataset.unfitted))


def _from_training(dataset: TrainingSet, probs: Mapping[Column, Floats]) -> dict[str, HeldOut]:
    """`probs` are for each column's first rows.

    A text's further copies count only where they are answered wrongly. That errs on the safe side,
    whether the text is really that common or was merely pasted twice.
    """
    found = {column: _held_out(column, scores) for column, scores in probs.items()}
    places = {c: {row: at for at, row in enumerate(e.rows.tolist())} for c, e in found.items()}
    added: dict[Column, list[tuple[int, int, float, bool]]] = defaultdict(list)
    for serial, (row, copy) in enumerate(dataset.copies, len(dataset.examples)):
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
        found[column] = HeldOut(*(np.append(old, new) for old, new in parts))
    return {column.field.name: held for column, held in found.items()}


def _from_sample(
    sample: list[Example], model: FittedModel, extractor: FeatureExtractor
) -> dict[str, HeldOut]:
    schema = Fitted(StructuredSchema(model.definitions), model)
    examples = [attrs.evolve(example, schema=schema) for example in sample]
    probs: dict[str, list[list[float]]] = {name: [] for name in model.fields}
    for decision, example in zip(
        extractor.decide(examples, "Checking the sample"), sample, strict=True
    ):
        for name in probs.keys() & example.labels.keys():
            probs[name].append([decision[name].probs[v] for v in model.fields[name].values])
    columns = {name: Column.of(field, sample) for name, field in model.definitions.items()}
    return {
        name: _held_out(column, np.reshape(probs[name], (-1, len(column.choices))))
        for name, column in columns.items()
    }


def _held_out(column: Column, probs: Floats) -> HeldOut:
    answers, size = probs.argmax(1), len(probs)
    return HeldOut(column.rows[:size], answers, probs.max(1), answers == column.labels[:size])


def _report_on(column: Column, probs: Floats, examples: list[Example]) -> FieldReport:
    """Measures probabilities for the column's first rows."""
    values, outcomes = column.values, []
    for found, row in zip(probs, column.rows, strict=False):
        example = examples[row]
        label, best = example.labels[column.field.name], int(found.argmax())
        brier = brier_score(dict(zip(values, found.tolist(), strict=True)), label)
        outcomes.append(
            Outcome(
                example.line, example.context.text, label, values[best], found[best], brier, False
            )
        )
    return measure(outcomes)


def _thin_values(column: Column) -> dict[Value, int]:
    rarest = np.argsort(column.counts, kind="stable")
    return {
        column.choices[at].value: int(column.counts[at])
        for at in rarest
        if column.counts[at] < THIN
    }
