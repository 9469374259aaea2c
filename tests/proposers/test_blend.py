import pytest

TOOLS = {
    "f1": "Book a table at a restaurant",
    "f2": "Get the weather forecast for a city",
    "f3": "Send an email",
}
RAIN = "Will it rain in Oslo tomorrow?"


def tool(choices=TOOLS, **more):
    return {"type": "enum", "description": "Which tool fits?", "choices": choices, **more}


def test_descriptions_that_resemble_the_text_raise_their_choice(tiny_engine):
    decision = tiny_engine.decide(RAIN, {"blend": tool(), "plain": tool(proposer="enum")})
    lift = {name: decision["blend"].probs[name] / decision["plain"].probs[name] for name in TOOLS}
    assert lift["f2"] > 3 * max(lift["f1"], lift["f3"])
    assert decision.stats.forward_passes == 1


def test_the_schemas_order_changes_nothing(tiny_engine):
    decision = tiny_engine.decide(RAIN, {"a": tool(), "b": tool(dict(reversed(TOOLS.items())))})
    assert decision["a"].probs == pytest.approx(decision["b"].probs, abs=1e-4)


def test_a_long_list_stays_cached(tiny_engine):
    schema = {"tool": tool({name: f"{about}. " * 8 for name, about in TOOLS.items()})}
    tiny_engine.decide(RAIN, schema)
    assert tiny_engine.decide("Write to Kim.", schema).stats.tokens_computed < 20
