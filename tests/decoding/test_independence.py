"""Properties that hold for any schema and any context."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcd import OutputConfig
from tests.engines import load
from tests.reference import assert_same, largest_difference, probs_of

WORDS = ["card", "lost", "north", "east", "1", "10", "café", "退款", '"', "\\", "\n", "<|im_end|>"]
ROOM = 200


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


@pytest.fixture(
    scope="module",
    params=[("torch", "worksheet"), ("mlx", "worksheet"), ("torch", "chat")],
    ids="-".join,
)
def asker(request, tiny_model):
    backend, name = request.param
    return load(tiny_model, backend, prompt_format=name)


@pytest.fixture(scope="module")
def cramped(tiny_model, asker):
    """Its cache holds little more than the prefix, and most requests outgrow its passes."""
    limit = (len(asker.runtime.prompt.instructions) + ROOM) * asker.model.slot_bytes
    options = {"token_budget": 160, "prefill_chunk": 64, "cache": {"max_bytes": limit}}
    return load(tiny_model, asker.model.backend, prompt_format=asker.runtime.format_name, **options)


@given(texts, schemas)
def test_a_field_is_answered_as_if_it_were_alone(asker, text, schema):
    together = asker.decide(text, schema)
    for name in schema:
        assert_same(together, asker.decide(text, {name: schema[name]}))


@given(texts, schemas, st.randoms())
def test_the_order_of_fields_and_choices_changes_nothing(asker, text, schema, random):
    def shuffled(items):
        return random.sample(list(items), len(items))

    def reordered(field):
        if isinstance(listed := field.get("choices"), dict):
            return field | {"choices": dict(shuffled(listed.items()))}
        return field | {"choices": shuffled(listed)} if listed else field

    other = {name: reordered(field) for name, field in shuffled(schema.items())}
    first, second = asker.decide(text, schema), asker.decide(text, other)
    assert_same(first, second)
    assert first.values == second.values


@given(st.lists(st.tuples(texts, schemas), min_size=1, max_size=3), st.randoms())
def test_neither_other_requests_nor_eviction_change_an_answer(asker, cramped, asked, random):
    expected = [asker.decide(*request) for request in asked]
    order = random.sample(list(range(len(asked))) * 2, 2 * len(asked))
    futures = [cramped.submit(*asked[index]) for index in order]
    for index, future in zip(order, futures, strict=True):
        assert_same(future.result(), expected[index])
    cramped.explain(*asked[0])  # It runs after the worker has let go of the others.
    assert cramped.executor.cache.nbytes <= cramped.executor.cache.max_bytes


@given(st.text(), schemas)
def test_the_output_is_always_valid_for_the_schema(asker, text, schema):
    decision = asker.decide(text, schema)
    assert json.loads(decision.to_json(OutputConfig("values"))) == decision.values
    assert list(decision.values) == list(schema)
    for name, field in schema.items():
        result = decision[name]
        assert set(result.probs) == set(
            field.get("choices") or field.get("levels") or (True, False)
        )
        assert sum(result.probs.values()) == pytest.approx(1)
        assert result.probs[result.value] == result.prob == max(result.probs.values())


def test_the_context_moves_the_answers_by_far_more_than_these_tests_allow(asker):
    schema = {"a": {"type": "enum", "choices": WORDS[:6]}}
    first, second = asker.decide_many(["card", "north east " * 10], schema)
    assert largest_difference(probs_of(first), probs_of(second)) > 2e-3


def test_a_tie_goes_the_same_way_in_any_order(asker):
    twins = [{"value": value, "label": "same"} for value in "ab"]
    for listed in (twins, twins[::-1]):
        result = asker.decide("text", {"x": {"type": "enum", "choices": listed}})["x"]
        assert (result.value, result.prob) == ("a", pytest.approx(0.5))
