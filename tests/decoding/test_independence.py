"""Properties that hold for any schema and any context."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcd import OutputConfig
from tests.engines import load
from tests.reference import assert_same, largest_difference, probs_of

WORDS = ["card", "lost", "north", "east", "1", "10", "café", "退款", '"', "\\", "\n", "<|im_end|>"]
ROOM = 400


def phrases(most):
    return st.lists(st.sampled_from(WORDS), min_size=1, max_size=most).map(" ".join)


texts = phrases(4) | phrases(60)
names = (phrases(3) | st.text(max_size=6)).filter(str.strip)
choices = st.lists(names, min_size=1, max_size=7, unique=True)
# Described at length, a list goes before a short context and after a long one.
described = choices.map(lambda values: {value: f"about {value} " * 4 for value in values})
about = {"description": phrases(5)}
fields = st.one_of(
    st.fixed_dictionaries({"type": st.just("boolean")}, optional=about),
    st.fixed_dictionaries({"type": st.just("score"), "levels": choices}, optional=about),
    st.fixed_dictionaries(
        {"type": st.just("enum"), "choices": choices | described}, optional=about
    ),
)
schemas = st.dictionaries(st.sampled_from("abcdef"), fields, min_size=1, max_size=4)


@pytest.fixture(scope="module")
def cramped(tiny_model, tiny_engine):
    """Its cache holds little more than the prefix, and most requests outgrow its passes."""
    limit = ROOM * tiny_engine.model.slot_bytes
    options = {"token_budget": 160, "prefill_chunk": 64, "cache": {"max_bytes": limit}}
    return load(tiny_model, tiny_engine.model.backend, **options)


@given(texts, schemas)
def test_a_field_is_answered_as_if_it_were_alone(tiny_engine, text, schema):
    together = tiny_engine.decide(text, schema)
    for name in schema:
        assert_same(together, tiny_engine.decide(text, {name: schema[name]}))


@given(texts, schemas, st.randoms())
def test_the_order_of_fields_and_choices_changes_nothing(tiny_engine, text, schema, random):
    def shuffled(items):
        return random.sample(list(items), len(items))

    def reordered(field):
        if isinstance(listed := field.get("choices"), dict):
            return field | {"choices": dict(shuffled(listed.items()))}
        return field | {"choices": shuffled(listed)} if listed else field

    other = {name: reordered(field) for name, field in shuffled(schema.items())}
    first, second = tiny_engine.decide(text, schema), tiny_engine.decide(text, other)
    assert_same(first, second)
    assert first.values == second.values


@given(st.lists(st.tuples(texts, schemas), min_size=1, max_size=3), st.randoms())
def test_neither_other_requests_nor_eviction_change_an_answer(tiny_engine, cramped, asked, random):
    expected = [tiny_engine.decide(*request) for request in asked]
    order = random.sample(list(range(len(asked))) * 2, 2 * len(asked))
    futures = [cramped.submit(*asked[index]) for index in order]
    for index, future in zip(order, futures, strict=True):
        assert_same(future.result(), expected[index])
    cramped.explain(*asked[0])  # It runs after the worker has let go of the others.
    assert cramped.executor.cache.nbytes <= cramped.executor.cache.max_bytes


@given(st.text(), schemas)
def test_the_output_is_always_valid_for_the_schema(tiny_engine, text, schema):
    decision = tiny_engine.decide(text, schema)
    assert json.loads(decision.to_json(OutputConfig("values"))) == decision.values
    assert list(decision.values) == list(schema)
    for name, field in schema.items():
        result = decision[name]
        assert set(result.probs) == set(
            field.get("choices") or field.get("levels") or (True, False)
        )
        assert sum(result.probs.values()) == pytest.approx(1)
        assert result.probs[result.value] == result.prob == max(result.probs.values())


def test_the_context_moves_the_answers_by_far_more_than_these_tests_allow(tiny_engine):
    schema = {"a": {"type": "enum", "choices": WORDS[:6]}}
    first, second = tiny_engine.decide_many(["card", "north east " * 10], schema)
    assert largest_difference(probs_of(first), probs_of(second)) > 2e-3


def test_a_tie_goes_the_same_way_in_any_order(tiny_engine):
    twins = [{"value": value, "label": "same"} for value in "ab"]
    for listed in (twins, twins[::-1]):
        result = tiny_engine.decide("text", {"x": {"type": "enum", "choices": listed}})["x"]
        assert (result.value, result.prob) == ("a", pytest.approx(0.5))
