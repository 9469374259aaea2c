import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

from pcd import PcdError
from pcd.core.request import Request
from pcd.errors import ModelError, TooLongError
from tests.engines import load
from tests.reference import assert_same

SCHEMA = {"urgent": {"type": "boolean"}, "team": {"type": "enum", "choices": ["a", "b c", "b d"]}}
TEXTS = [f"Order {number} is late." for number in range(6)]
LONG = "The parcel has still not come. " * 100


@pytest.fixture(scope="module")
def chunking(tiny_model, backend):
    engine = load(tiny_model, backend, token_budget=400, prefill_chunk=100)
    engine.decide("warm", SCHEMA)
    return engine


@contextmanager
def paused(engine):
    """Holds the worker, so that what is submitted meanwhile waits together."""
    entered, released = threading.Event(), threading.Event()

    def job():
        entered.set()
        released.wait()
        yield []

    holder = threading.Thread(target=engine.run, args=[Request(job())])
    holder.start()
    entered.wait()
    try:
        yield
    finally:
        released.set()
        holder.join()


@pytest.fixture
def watch(monkeypatch):
    """Records an engine's batches, and shows each to `before` ahead of its pass."""

    def start(engine, before=lambda batch: None):
        batches, forward = [], engine.executor.runner.forward

        def watched(batch, selection):
            batches.append(batch)
            before(batch)
            return forward(batch, selection)

        monkeypatch.setattr(engine.executor.runner, "forward", watched)
        return batches

    return start


def test_calls_from_many_threads_share_one_pass(tiny_engine, watch):
    alone = [tiny_engine.decide(text, SCHEMA) for text in TEXTS]
    batches = watch(tiny_engine)
    with ThreadPoolExecutor(len(TEXTS)) as threads, paused(tiny_engine):
        futures = list(threads.map(lambda t: tiny_engine.submit(t, SCHEMA, namespace="t"), TEXTS))
    for future, expected in zip(futures, alone, strict=True):
        assert_same(future.result(), expected)
    assert len(batches) == 1


def test_threads_that_race_get_their_own_answers(chunking):
    alone = [chunking.decide(text, SCHEMA) for text in TEXTS]
    with ThreadPoolExecutor(6) as threads:
        raced = list(threads.map(lambda t: chunking.decide(t, SCHEMA, namespace="race"), TEXTS * 4))
    for decision, expected in zip(raced, alone * 4, strict=True):
        assert_same(decision, expected)


def test_coroutines_share_one_pass_and_one_can_be_cancelled(tiny_engine, watch):
    alone = [tiny_engine.decide(text, SCHEMA) for text in TEXTS]
    batches = watch(tiny_engine)

    async def main():
        with paused(tiny_engine):
            tasks = [asyncio.create_task(tiny_engine.adecide(text, SCHEMA)) for text in TEXTS]
            await asyncio.sleep(0)
            tasks[0].cancel()
            await asyncio.wait(tasks[:1])
        return await asyncio.gather(*tasks[1:])

    for decision, expected in zip(asyncio.run(main()), alone[1:], strict=True):
        assert_same(decision, expected)
    assert [len(batch.trees) for batch in batches] == [len(TEXTS) - 1]


def test_the_stats_count_what_the_backend_ran(chunking, watch):
    batches = watch(chunking)
    stats = chunking.decide(f"Counted. {LONG}", SCHEMA).stats
    assert stats.forward_passes == len(batches) > 1
    assert stats.tokens_computed == sum(len(batch.tokens) for batch in batches)
    assert stats.tokens_cached >= len(chunking.runtime.prompt.instructions)


def test_a_long_context_is_read_in_chunks_with_the_same_answer(chunking, tiny_engine, watch):
    batches = watch(chunking)
    assert_same(chunking.decide(LONG, SCHEMA), tiny_engine.decide(LONG, SCHEMA))
    assert max(len(batch.tokens) for batch in batches) <= 100


def test_no_pass_exceeds_the_token_budget(chunking, watch):
    batches = watch(chunking)
    decisions = chunking.decide_many([f"{n} parcels are late." for n in range(40)], SCHEMA)
    assert {decision.stats.forward_passes for decision in decisions} == {1}
    assert 1 < len(batches) < 20
    assert max(len(batch.tokens) for batch in batches) <= 400


def test_questions_over_the_budget_are_still_answered(tiny_model, tiny_engine):
    engine = load(tiny_model, tiny_engine.model.backend, token_budget=16, prompt={"examples": []})
    schema = {f"question {n}": {"type": "boolean"} for n in range(30)}
    assert_same(
        engine.decide("text", schema), engine.decide("text", {"question 7": schema["question 7"]})
    )


def test_a_short_request_overtakes_a_long_one(chunking):
    finished = []
    with paused(chunking):
        futures = {text: chunking.submit(text, SCHEMA) for text in (f"Slow. {LONG}", "Quick.")}
        for text, future in futures.items():
            future.add_done_callback(lambda _, text=text: finished.append(text))
    assert futures["Quick."].result().stats.forward_passes == 1
    assert futures[f"Slow. {LONG}"].result().stats.forward_passes > 1
    assert finished[0] == "Quick."


def test_a_cancelled_request_stops_and_its_chunks_stay_cached(chunking, tiny_engine, watch):
    text, passes = f"Cancelled. {LONG}", count(1)
    with paused(chunking):
        future, other = chunking.submit(text, SCHEMA), chunking.submit("Bystander.", SCHEMA)
        batches = watch(chunking, lambda _: next(passes) == 2 and future.cancel())
    assert_same(other.result(), tiny_engine.decide("Bystander.", SCHEMA))
    chunking.explain("idle", SCHEMA)
    chunking.explain("idle", SCHEMA)
    assert future.cancelled()
    assert len(batches) == 2
    again = chunking.decide(text, SCHEMA)
    assert again.stats.tokens_cached >= len(chunking.runtime.prompt.instructions) + 200
    assert_same(again, tiny_engine.decide(text, SCHEMA))


def test_a_failed_pass_fails_only_its_cause_and_leaves_the_cache_true(chunking, tiny_engine, watch):
    (poison,) = chunking.runtime.prompt.tokenizer.encode(" poison")
    broken = [True]

    def sabotage(batch):
        if broken and poison in batch.tokens:
            raise RuntimeError("out of memory")

    watch(chunking, sabotage)
    texts = ["Some water.", "Some poison.", "Some water, too."]
    with paused(chunking):
        futures = [chunking.submit(text, SCHEMA) for text in texts]
    with pytest.raises(RuntimeError, match="out of memory"):
        futures[1].result()
    decisions = [futures[0].result(), None, futures[2].result()]
    broken.clear()
    decisions[1] = chunking.decide(texts[1], SCHEMA)
    for decision, text in zip(decisions, texts, strict=True):
        assert_same(decision, tiny_engine.decide(text, SCHEMA))


def test_a_request_whose_numbers_overflow_spoils_no_other(tiny_model, tiny_engine, tmp_path):
    from safetensors.numpy import load_file, save_file

    for file in tiny_model.glob("*.j*"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    weights = load_file(tiny_model / "model.safetensors")
    (poison,) = tiny_engine.runtime.prompt.tokenizer.encode(" poison")
    weights["model.embed_tokens.weight"][poison] = np.nan
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    engine = load(tmp_path, tiny_engine.model.backend)

    texts = ["Some water.", "Some poison.", "Some milk."]
    first, failed, last = engine.stream(texts, SCHEMA)
    assert isinstance(failed, ModelError)
    assert_same(first, tiny_engine.decide(texts[0], SCHEMA))
    assert_same(last, tiny_engine.decide(texts[2], SCHEMA))


def test_a_request_that_is_too_long_fails_alone(chunking):
    wordy = {"essay": {"type": "boolean", "description": "Is it so? " * 3000}}
    with paused(chunking):
        refused, other = chunking.submit("text", wordy), chunking.submit("text", SCHEMA)
    with pytest.raises(TooLongError, match=r"fields\.essay take .* window is 8,192"):
        refused.result()
    assert other.result().stats.forward_passes == 1


def test_a_proposer_that_calls_its_own_engine_gets_an_error_and_no_deadlock(tiny_engine):
    class Nested:
        def propose(self, field, context):
            return tiny_engine.decide("again", SCHEMA)

    with pytest.raises(PcdError, match="cannot use the engine that is running it"):
        tiny_engine.decide("text", {"x": {"type": "enum", "proposer": Nested()}})


def test_closing_finishes_what_was_submitted_and_refuses_more(tiny_model):
    with load(tiny_model) as engine:
        futures = [engine.submit(text, SCHEMA) for text in TEXTS]
    assert all(future.result(timeout=0).values for future in futures)
    with pytest.raises(PcdError, match="closed"):
        engine.decide("late", SCHEMA)
