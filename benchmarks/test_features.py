"""The ways to decide many rows, each on a small and on a large batch."""

import asyncio
from collections.abc import Callable

import pytest

from benchmarks import workloads
from benchmarks.recorder import Recorder
from benchmarks.settings import Model, Settings
from benchmarks.workloads import WARM_UP
from pcd import Decision, Engine, StructuredSchema

Way = Callable[[Engine, list[str], StructuredSchema, str], list[Decision]]

SMALL_BATCH = 8


def many(engine: Engine, texts: list[str], schema: StructuredSchema, space: str) -> list[Decision]:
    return engine.decide_many(texts, schema, namespace=space)


def gathered(
    engine: Engine, texts: list[str], schema: StructuredSchema, space: str
) -> list[Decision]:
    async def gather() -> list[Decision]:
        return await asyncio.gather(*(engine.adecide(t, schema, namespace=space) for t in texts))

    return asyncio.run(gather())


def in_turn(
    engine: Engine, texts: list[str], schema: StructuredSchema, space: str
) -> list[Decision]:
    return [engine.decide(text, schema, namespace=space) for text in texts]


WAYS: dict[str, Way] = {"decide_many": many, "adecide": gathered, "decide": in_turn}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
def test_batch(
    record: Recorder,
    settings: Settings,
    small_engine: Engine,
    small_model: Model,
    namespace: str,
    large: bool,
    way: str,
) -> None:
    spam = workloads.load("sms_spam")
    schema, texts = StructuredSchema(spam.schema), spam.contexts
    size = min(settings.rows, len(texts)) if large else SMALL_BATCH
    small_engine.decide(WARM_UP, schema, namespace=namespace)
    batches = [texts[end - size : end] for end in range(size, len(texts) + 1, size)][:5]
    record.time(
        f"sms_spam, {size} rows",
        way,
        small_model,
        lambda batch: WAYS[way](small_engine, batch, schema, namespace),
        batches,
    )
