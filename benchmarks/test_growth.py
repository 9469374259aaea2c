"""How time grows with ten times the fields, rows, choices and context."""

from functools import partial
from itertools import islice
from typing import Any

import pytest

from benchmarks import decisions, workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.rivals import stock
from benchmarks.settings import Model
from benchmarks.workloads import WARM_UP, Row
from pcd import Engine, StructuredSchema

SHORT, LONG = 400, 4000
CONTEXT = "10× the context"

tenfold = pytest.mark.parametrize("factor", [1, 10])


def at_most(ratio: float, factor: int) -> Target:
    """The smaller size is the baseline, and has no target."""
    return Target(at_most=ratio) if factor > 1 else Target()


@tenfold
def test_fields(record: Recorder, small_engine: Engine, factor: int) -> None:
    triage = workloads.load("support_triage")
    # Each copy of a question starts differently, or the copies would share their tokens.
    fields = {
        f"copy{copy}.{name}": field | {"description": f"{copy}. {field['description']}"}
        for copy in range(factor)
        for name, field in triage.schema.items()
    }
    contender, schema = f"{len(fields)} fields", StructuredSchema(fields)
    decisions.time(
        record, "10× the fields", contender, small_engine, schema, triage.rows, at_most(11, factor)
    )


@tenfold
def test_rows(
    record: Recorder, small_engine: Engine, small_model: Model, namespace: str, factor: int
) -> None:
    news, size = workloads.load("ag_news"), 8 * factor
    decide = partial(small_engine.decide_many, schema=news.schema, namespace=namespace)
    decide([WARM_UP])
    batches = [news.contexts[start : start + size] for start in range(0, len(news.rows), 80)]
    target = at_most(11, factor)
    record.time("10× the rows", f"{size} rows", small_model, decide, batches, target=target)


@tenfold
@pytest.mark.parametrize("fewest", [12, 122])
def test_choices(record: Recorder, small_engine: Engine, fewest: int, factor: int) -> None:
    tariff = workloads.load("tariff_full")
    [(name, field)] = tariff.schema.items()
    choices = dict(islice(field["choices"].items(), fewest * factor))
    schema = StructuredSchema({name: field | {"choices": choices}})
    title, contender = f"10× the choices, from {fewest}", f"{len(choices):,} choices"
    rows = [Row(context) for context in tariff.contexts]  # Most labels are no longer offered.
    decisions.time(record, title, contender, small_engine, schema, rows, at_most(1.5, factor))


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_context(record: Recorder, small_engine: Engine, small_tokenizer: Any, length: int) -> None:
    schema = StructuredSchema(workloads.load("fraud").schema)
    rows = [Row(workloads.prose(small_tokenizer, length, seed)) for seed in range(3)]
    decisions.time(record, CONTEXT, f"pcd, {length:,} tokens", small_engine, schema, rows)


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_context_on_the_stock_model(record: Recorder, small_model: Model, length: int) -> None:
    model = stock.load(small_model)
    texts = [workloads.prose(model.tokenizer, length, seed) for seed in range(3)]
    model.prefill(model.tokenizer.encode(WARM_UP))
    record.time(
        CONTEXT,
        f"stock prefill, {length:,} tokens",
        small_model,
        lambda text: bool(model.prefill(model.tokenizer.encode(text))),
        texts,
    )


def test_context_grows_no_faster_than_on_the_stock_model(
    record: Recorder, small_model: Model
) -> None:
    for contender, target in ("stock prefill", Target()), ("pcd", Target(at_most=1)):
        short, long = (record.earlier(CONTEXT, f"{contender}, {n:,} tokens") for n in (SHORT, LONG))
        growth = [long.value / short.value]
        record.figure(f"{CONTEXT}, growth", contender, small_model, growth, "times", target=target)
