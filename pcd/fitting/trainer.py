"""Fits a schema to labelled rows."""

import attrs
import numpy as np

from pcd.engine import Engine
from pcd.evaluation.examples import Progress
from pcd.fitting import evidence
from pcd.fitting.fitted import Fitted
from pcd.fitting.lesson import Lesson
from pcd.fitting.measuring import Allowance, Meter
from pcd.fitting.model import FittedModel
from pcd.fitting.origin import origin_of
from pcd.fitting.search import train_heads
from pcd.fitting.selection import choose, readout_may_help
from pcd.fitting.summary import FieldSummary, Summary, report_on, thin_values
from pcd.fitting.thin import raise_thin

# Every field gets a first look, which is also its result before fitting.
FIRST_LOOK = Allowance(tokens=5_000, least=20, most=100)
CLOSER_LOOK = Allowance(tokens=15_000, least=100, most=500)


def fit(engine: Engine, lesson: Lesson, progress: Progress | None = None) -> Fitted:
    meter = Meter(engine, lesson.examples, progress)
    heads = train_heads(meter, [column for column in lesson.columns if column.takes_head])
    nothing = {column: np.empty((0, len(column.choices))) for column in lesson.columns}
    readouts = meter.readout(nothing, FIRST_LOOK, "Trying the readout")
    promising = {
        c: r for c, r in readouts.items() if readout_may_help(c, heads.by_column.get(c), r)
    }
    readouts |= meter.readout(promising, CLOSER_LOOK, "Weighing the readout")

    fields, probs, summaries = {}, {}, {}
    for column, readout in readouts.items():
        name, catch_all = column.field.name, lesson.catch_alls[column]
        chosen = choose(column, heads.by_column.get(column), readout, column in promising)
        chosen = raise_thin(column, chosen, catch_all)
        fields[name] = chosen.model
        probs[column] = chosen.model.conclude(chosen.held_out)
        summaries[name] = FieldSummary(
            method=chosen.model.method,
            before=report_on(column, np.exp(readout), lesson.examples),
            after=report_on(column, probs[column], lesson.examples),
            thin=thin_values(column),
            catch_all=catch_all if chosen.model.catch_all else None,
        )
    blocks = sorted({block for field in fields.values() for block in field.head.weights})
    model = FittedModel(
        origin=origin_of(engine.runtime, fields),
        prefix=heads.prefix,
        scalers={block: heads.scalers[block] for block in blocks},
        definitions={column.field.name: column.field for column in lesson.columns},
        fields=fields,
        evidence=evidence.from_training(lesson, probs),
    )
    if lesson.sample:
        model = attrs.evolve(model, evidence=evidence.from_sample(lesson.sample, model, meter))
    return Fitted(lesson.schema, model, Summary(summaries, lesson.unfitted))
