import pytest

from pcd import PcdError, StructuredSchema
from pcd.testing import ScriptedEngine

KIND = {"type": "enum", "choices": ["bug", "idea"]}
FLAG = {"type": "boolean", "description": "Is it urgent?"}
TAGS = {"type": "multi", "choices": ["a", "b", "c"]}


def test_a_dependent_field_takes_a_second_pass_and_sees_the_answer(tiny_engine):
    decision = tiny_engine.decide("text", {"kind": KIND, "flag": FLAG | {"depends_on": "kind"}})
    assert decision.stats.forward_passes == 2
    seen = [
        tiny_engine.decide(
            "text", {"kind": KIND | {"choices": [only]}, "flag": FLAG | {"depends_on": "kind"}}
        )["flag"].probs[True]
        for only in (decision["kind"].value, "something else")
    ]
    assert decision["flag"].probs[True] == pytest.approx(seen[0], abs=1e-4)
    assert decision["flag"].probs[True] != pytest.approx(seen[1], abs=1e-4)


def test_a_field_that_does_not_apply_is_null_and_costs_no_pass(tiny_engine):
    other = "idea" if tiny_engine.decide("text", {"kind": KIND})["kind"].value == "bug" else "bug"
    decision = tiny_engine.decide(
        "text",
        {
            "kind": KIND,
            "flag": FLAG | {"depends_on": {"kind": other}},
            "why": {"type": "string", "depends_on": ["flag"]},
        },
    )
    assert decision.stats.forward_passes == 1
    for name in ("flag", "why"):
        assert (decision[name].value, decision[name].applies, decision[name].abstained) == (
            None,
            False,
            False,
        )


def test_a_field_abstains_when_the_one_it_depends_on_does():
    schema = {
        "kind": KIND | {"min_prob": 0.9},
        "flag": FLAG | {"depends_on": {"kind": "bug"}, "fallback": True},
    }
    result = ScriptedEngine({"kind": {"bug": 0.6}, "flag": False}).decide("text", schema)["flag"]
    assert (result.value, result.abstained) == (True, True)


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ("knd", 'did you mean "kind"'),
        ({"kind": "bugs"}, 'never "bugs"'),
        ("flag", "circle: flag -> flag"),
    ],
)
def test_a_bad_dependency_is_refused(needs, message):
    with pytest.raises(PcdError, match=message):
        StructuredSchema({"kind": KIND, "flag": FLAG | {"depends_on": needs}})


@pytest.mark.parametrize(
    ("bounds", "value", "prob"),
    [
        ({}, ["b", "a"], 0.9 * 0.6 * 0.8),
        ({"max_items": 1}, ["b"], 0.288 / (0.032 + 0.048 + 0.288 + 0.008)),
        ({"min_items": 3}, ["b", "a", "c"], 1.0),
    ],
)
def test_a_multi_select_takes_the_likeliest_set_within_its_bounds(bounds, value, prob):
    engine = ScriptedEngine({"tags": {"a": 0.6, "b": 0.9, "c": 0.2}})
    result = engine.decide("text", {"tags": TAGS | bounds})["tags"]
    assert (result.value, result.prob) == (value, pytest.approx(prob))


def test_a_multi_select_takes_one_pass_whatever_the_order_of_its_choices(tiny_engine):
    first, second = (
        tiny_engine.decide("text", {"tags": TAGS | {"choices": list(order)}})
        for order in ("abc", "cab")
    )
    assert first.stats.forward_passes == 1
    assert first.values == second.values
    assert first["tags"].probs == pytest.approx(second["tags"].probs, abs=1e-4)


def test_an_object_nests_its_members():
    schema = {"ticket": {"type": "object", "fields": {"kind": KIND, "flag": FLAG}}}
    decision = ScriptedEngine({"ticket.kind": "bug", "ticket.flag": True}).decide("text", schema)
    assert decision.values == {"ticket": {"kind": "bug", "flag": True}}


def test_a_dependency_on_a_number_holds_however_it_is_written():
    schema = {"size": {"type": "number"}, "big": {"type": "boolean", "depends_on": {"size": 3}}}
    assert ScriptedEngine({"size": 3.0, "big": True}).decide("text", schema)["big"].applies


def test_a_later_field_sees_lists_in_plain_letters_and_choices_by_their_labels():
    choices = [{"value": "id7", "label": "退款"}, "late"]
    schema = StructuredSchema(
        {"tags": {"type": "multi", "choices": choices}, "names": {"type": "array"}}
    )
    assert schema.fields["tags"].spell(["id7", "late"]) == "退款, late"
    assert schema.fields["names"].spell(["Zoë"]) == '["Zoë"]'
