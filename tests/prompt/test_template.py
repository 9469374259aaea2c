"""Transcripts that grow, and that outgrow the window."""

import pytest

from pcd.errors import TooLongError
from pcd.prompt.context import as_context
from tests.engines import load
from tests.reference import assert_same

SCHEMA = {"done": {"type": "boolean", "description": "Is the task done?"}}


def transcript(length):
    roles = ("user", "assistant")
    return [
        {"role": roles[turn % 2], "content": f"This is turn {turn} of a long piece of work."}
        for turn in range(length)
    ]


@pytest.fixture(scope="module")
def dropping(tiny_model, backend):
    return load(tiny_model, backend, window=1024, overflow="drop_oldest")


def test_a_transcript_that_grows_pays_only_for_its_new_turn(tiny_engine):
    tiny_engine.decide(transcript(30), SCHEMA)
    grown = tiny_engine.decide(transcript(31), SCHEMA)
    cold = tiny_engine.decide(transcript(31), SCHEMA, namespace="cold transcript")
    assert grown.stats.tokens_computed < 50
    assert grown.stats.tokens_computed + grown.stats.tokens_cached == cold.stats.tokens_computed
    assert_same(grown, cold)


def test_by_default_nothing_is_dropped(tiny_engine):
    with pytest.raises(TooLongError, match='overflow = "drop_oldest"'):
        tiny_engine.decide(transcript(1000), SCHEMA)


def test_dropping_keeps_the_first_and_the_latest_messages_and_says_so(dropping):
    assert dropping.decide(transcript(5), SCHEMA).stats.messages_dropped == 0
    messages = transcript(200)
    decision = dropping.decide(messages, SCHEMA)
    kept = [messages[0], *messages[1 + decision.stats.messages_dropped :]]
    assert 2 < len(kept) < 100
    same = dropping.decide(kept, SCHEMA)
    assert same.stats.messages_dropped == 0
    assert_same(decision, same)


def test_messages_are_dropped_in_large_blocks_so_that_the_cache_holds_between(dropping):
    prompt = dropping.runtime.prompt
    cuts = {prompt.read(as_context(transcript(length)))[1] for length in range(100, 150)}
    assert 1 < len(cuts) <= 6
    costs = [dropping.decide(transcript(n), SCHEMA).stats.tokens_computed for n in range(100, 112)]
    assert sum(cost > 50 for cost in costs[1:]) <= 1


@pytest.mark.parametrize(
    "context",
    ["word " * 2000, [*transcript(4), {"role": "user", "content": "word " * 2000}]],
    ids=["text", "last message"],
)
def test_what_dropping_cannot_shorten_is_still_refused(dropping, context):
    with pytest.raises(TooLongError, match="window of 1,024"):
        dropping.decide(context, SCHEMA)
