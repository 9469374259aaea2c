import asyncio
from itertools import count

import pytest

from pcd import Candidate, PcdError, Proposal
from pcd.errors import PluginError
from pcd.testing import ScriptedEngine, check_proposer

SCHEMA = {"team": {"type": "enum", "choices": ["billing", "sales", "support"]}}


class Words:
    def propose(self, field, context):
        return Proposal(map(Candidate, sorted(set(context.text.split()))))


def test_the_candidates_that_a_script_leaves_out_share_the_rest():
    probs = ScriptedEngine({"team": {"sales": 0.5}}).decide("text", SCHEMA)["team"].probs
    assert probs == {"billing": 0.25, "sales": 0.5, "support": 0.25}


def test_a_script_can_depend_on_the_context_and_serves_every_call():
    engine = ScriptedEngine(lambda ticket: {"team": ticket["hint"]}, fields=SCHEMA)
    tickets = [{"hint": "sales"}, {"hint": "billing"}, {"hint": "support"}]
    decisions = [*engine.decide_many(tickets[:2]), asyncio.run(engine.adecide(tickets[2]))]
    assert [decision["team"].value for decision in decisions] == ["sales", "billing", "support"]
    assert engine.contexts == tickets


def test_a_scripted_engine_runs_the_real_proposer():
    schema = {"word": {"type": "enum", "proposer": Words()}}
    assert ScriptedEngine({"word": "b"}).decide("a b", schema)["word"].probs == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({}, 'no entry for the field "team"'),
        ({"team": "sale"}, '"sale" is not offered; did you mean "sales"'),
        ({"team": {"sales": 0.8, "billing": 0.8}}, "must add up to 1"),
    ],
)
def test_a_script_that_the_real_engine_could_not_give_is_refused(script, message):
    with pytest.raises(PcdError, match=message):
        ScriptedEngine(script).decide("text", SCHEMA)


def test_a_sound_proposer_passes_the_check():
    proposals = check_proposer(Words(), ["b a", ""])
    assert [[c.value for c in proposal.candidates] for proposal in proposals] == [["a", "b"], []]


class Forgetful:
    calls = count()

    def propose(self, field, context):
        return Proposal([Candidate(next(self.calls))])


class FalselyStatic(Words):
    static = True


class Meddling:
    def propose(self, field, context):
        context.original["seen"] = True
        return Proposal([])


@pytest.mark.parametrize(
    ("proposer", "message"),
    [
        (Forgetful(), "another proposal when it saw a context again"),
        (FalselyStatic(), "is marked static, but"),
        (Meddling(), "changed the caller's context"),
    ],
)
def test_the_check_finds_what_one_request_would_not_show(proposer, message):
    with pytest.raises(PluginError, match=message):
        check_proposer(proposer, [{"text": "a b"}])


def test_it_closes_as_a_loaded_engine_does():
    with ScriptedEngine({"team": "sales"}, fields=SCHEMA) as engine:
        assert engine.decide("text").values == {"team": "sales"}
    with pytest.raises(PcdError, match="the engine is closed"):
        engine.decide("text")
