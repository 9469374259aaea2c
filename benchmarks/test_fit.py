"""Fitting and evaluating, and deciding with a fitted schema."""

from pathlib import Path

import attrs
import pytest

from benchmarks import decisions, workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.rivals.original import Original
from benchmarks.settings import Model, Settings
from benchmarks.workloads import WARM_UP, Row
from pcd import Engine, PcdError, StructuredSchema

FEW_ROWS = 20
FITTED = "nlupp28"
TITLE = f"{FITTED}, fitted on 600 rows"


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize(("feature", "split"), [("evaluate", "test"), ("fit", "train")])
def test_labelled_rows(
    record: Recorder, settings: Settings, small_model: Model, feature: str, split: str, large: bool
) -> None:
    spam = workloads.load("sms_spam", split)
    rows = [attrs.asdict(row) for row in spam.rows[: settings.rows if large else FEW_ROWS]]
    # An engine of its own, since neither call takes a cache namespace.
    with small_model.load(fields=spam.schema) as engine:
        engine.decide(WARM_UP)
        run = getattr(engine, feature)
        record.time(f"{feature}, sms_spam", f"{len(rows)} rows", small_model, run, [rows])


def kept_fit(engine: Engine, path: Path) -> StructuredSchema:
    """Fitting takes minutes, so its result is kept for as long as it suits the model."""
    train = workloads.load(FITTED, "train")
    try:
        return engine.load_fitted(path, train.schema)
    except PcdError:
        fitted = engine.fit(map(attrs.asdict, train.rows), train.schema)
    fitted.save(path)
    return fitted


@pytest.mark.parametrize("state", ["fitted", "unfitted"])
def test_decide(record: Recorder, engine: Engine, state: str) -> None:
    workload = workloads.load(FITTED)
    if state == "fitted":
        schema, target = kept_fit(engine, record.path.with_name(f"{FITTED}.fit")), Target()
    else:
        schema, target = StructuredSchema(workload.schema), Target(at_least=8)
    decisions.time(record, TITLE, f"pcd, {state}", engine, schema, workload.rows, target)


def test_original(record: Recorder, model: Model) -> None:
    workload = workloads.load(FITTED)
    decide = Original(model).prepare(workload.questions)
    decide(WARM_UP)
    record.time(
        TITLE,
        "original",
        model,
        lambda row: decide(row.context),
        workload.rows,
        accuracy=Row.accuracy,
        target=Target(at_least=10),
    )
