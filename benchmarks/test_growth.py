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
from benchmarks.workloads import WARM_UP
from pcd import Engine, StructuredSchema

SHORT, LONG = 400, 4000
CONTEXT = "10× the context"

tenfold = pytest.mark.parametrize("factor", [1, 10])


def at_most(ratio: float, factor: int) -> Target:
    """The smaller size is the baseline, and has no target."""
    return Target(at_most=ratio) if factor > 1 else Target()


@tenfold
def test_fields(
    record: Recorder, small_engine: Engine, small_model: Model, namespace: str, factor: int
) -> None:
    triage = workloads.load("support_triage")
    # Each copy of a question starts differently, or the copies would share their tokens.
    fields = {
        f"copy{copy}.{name}": field | {"description": f"{copy}. {field['description']}"}
        for copy in range(factor)
        for name, field in triage.schema.items()
    }
    decide = partial(small_engine.decide, schema=StructuredSchema(fields), namespace=namespace)
    decide(WARM_UP)
    record.time(
        "10× the fields",
        f"{len(fields)} fields",
        small_model,
        decide,
        triage.contexts,
        note=decisions.cost,
        target=at_most(11, factor),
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
def test_choices(
    record: Recorder,
    small_engine: Engine,
    small_model: Model,
    namespace: str,
    fewest: int,
    factor: int,
) -> None:
    tariff = workloads.load("tariff_full")
    [(name, field)] = tariff.schema.items()
    choices = dict(islice(field["choices"].items(), fewest * factor))
    schema = StructuredSchema({name: field | {"choices": choices}})
    decide = partial(small_engine.decide, schema=schema, namespace=namespace)
    decide(WARM_UP)
    record.time(
        f"10× the choices, from {fewest}",
        f"{len(choices):,} choices",
        small_model,
        decide,
        tariff.contexts,
        note=decisions.cost,
        target=at_most(1.5, factor),
    )


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_context(
    record: Recorder,
    small_engine: Engine,
    small_model: Model,
    small_tokenizer: Any,
    namespace: str,
    length: int,
) -> None:
    schema = StructuredSchema(workloads.load("fraud").schema)
    decide = partial(small_engine.decide, schema=schema, namespace=namespace)
    decide(WARM_UP)
    texts = [workloads.prose(small_tokenizer, length, seed) for seed in range(3)]
    record.time(CONTEXT, f"pcd, {length:,} tokens", small_model, decide, texts)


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
