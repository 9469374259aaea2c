"""An agent's transcript, which grows by one turn between decisions on four fields."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pytest

from benchmarks import decisions, workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model
from benchmarks.workloads import WARM_UP
from pcd import Engine, StructuredSchema

TURN_TOKENS = 50
NEW_TURNS = 5

SCHEMA = StructuredSchema(workloads.load("code_audit").schema)


def transcript(tokenizer: Any, tokens: int, seed: int) -> list[dict[str, str]]:
    return [
        {
            "role": ("user", "assistant")[turn % 2],
            "content": workloads.prose(tokenizer, TURN_TOKENS, seed=1000 * seed + turn),
        }
        for turn in range(tokens // TURN_TOKENS)
    ]


@pytest.fixture(scope="module", params=["4,000 tokens", "three windows"])
def case(
    request: pytest.FixtureRequest, small_engine: Engine, small_model: Model
) -> Iterator[tuple[str, Engine, int]]:
    """A title, an engine, and the length of a transcript."""
    title = f"agent loop, {request.param}"
    if request.param == "4,000 tokens":
        yield title, small_engine, 4000
        return
    with small_model.load(overflow="drop_oldest") as engine:
        yield title, engine, 3 * engine.model.window


def test_next_turn(
    record: Recorder,
    case: tuple[str, Engine, int],
    small_model: Model,
    small_tokenizer: Any,
    namespace: str,
) -> None:
    title, engine, tokens = case
    decide = partial(engine.decide, schema=SCHEMA, namespace=namespace)
    whole = transcript(small_tokenizer, tokens + NEW_TURNS * TURN_TOKENS, seed=0)
    first, *longer = (whole[: len(whole) - unseen] for unseen in range(NEW_TURNS, -1, -1))
    decide(first)
    record.time(title, "next turn", small_model, decide, longer, note=decisions.cost)


def test_from_cold(
    record: Recorder,
    case: tuple[str, Engine, int],
    small_model: Model,
    small_tokenizer: Any,
    namespace: str,
) -> None:
    title, engine, tokens = case
    decide = partial(engine.decide, schema=SCHEMA, namespace=namespace)
    decide(WARM_UP)
    inputs = [transcript(small_tokenizer, tokens, seed) for seed in (1, 2)]
    target = Target(at_least=10)
    record.time(title, "from cold", small_model, decide, inputs, note=decisions.cost, target=target)
