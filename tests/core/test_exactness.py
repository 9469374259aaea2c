"""A real model's probabilities, and the faults that other constrained decoders are known for."""

import attrs
import numpy as np
import pytest

from pcd import Candidate, Proposal
from pcd.proposers import EnumProposer, ScoreProposer
from tests import check_model
from tests.engines import SMALL, load
from tests.reference import (
    STOCK,
    assert_same,
    choice_probs,
    largest_difference,
    probs_of,
    reference_probs,
)

# A task that a small model does without fail, in words that only these tests use.
INSTRUCTIONS = "Copy the text."
EXAMPLES = [{"text": "red 7", "reply": "Copy: red 7\n"}, {"text": "é/b", "reply": "Copy: é/b\n"}]
TWENTY_WORDS = (
    "the number that you get when you add one to three or when you take two away from six apples"
)


@attrs.frozen
class Copying:
    """A built-in proposer's candidates, with no list of options to lean on."""

    inner: object = EnumProposer()
    tail: str = "Copy:"
    separator: str = " "

    def propose(self, field, context):
        candidates = self.inner.propose(field, context).candidates
        return Proposal(candidates, "", self.tail, self.separator)


def enum(choices, **options):
    return {"pick": {"type": "enum", "choices": choices, "proposer": Copying(**options)}}


@pytest.fixture(scope="module")
def copier(backend):
    return load(SMALL, backend, prompt={"instructions": INSTRUCTIONS, "examples": EXAMPLES})


@pytest.fixture(scope="module")
def stock(copier):
    return STOCK[copier.model.backend](copier.model.folder)


def test_built_in_fields_match_each_path_run_alone(copier, stock):
    text = "My card was lost."
    schema = {
        "urgent": {"type": "boolean", "description": "Is it urgent?"},
        "topic": {"type": "enum", "choices": ["card arrival", "card lost", "refund"]},
        "mood": {"type": "score", "levels": ["bad", "good"]},
    }
    found = probs_of(copier.decide(text, schema))
    assert largest_difference(found, reference_probs(stock, copier, text, schema)) < 1e-4


def test_a_choice_is_as_likely_as_the_stock_chat_format_and_model_make_it(copier, stock):
    spellings = {"n": ["north east"], "s": ["south east", "south west"], "up": ["north"]}

    class Compass:
        def propose(self, field, context):
            return Proposal([Candidate(*item) for item in spellings.items()], "", "Copy:")

    messages = [{"role": "system", "content": INSTRUCTIONS}]
    for example in EXAMPLES:
        messages.append({"role": "user", "content": example["text"]})
        messages.append({"role": "assistant", "content": example["reply"]})
    messages.append({"role": "user", "content": "a direction"})
    tokenizer = copier.runtime.prompt.tokenizer.stock
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    replies = [f"Copy: {text}\n" for texts in spellings.values() for text in texts]
    paths = [tuple(tokenizer.encode(reply)) for reply in replies]
    north_east, *south, north = choice_probs(stock, tuple(tokenizer.encode(prompt)), paths)

    decision = copier.decide("a direction", {"way": {"type": "enum", "proposer": Compass()}})
    expected = {"n": north_east, "s": sum(south), "up": north}
    assert decision["way"].probs == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "choices",
    [
        pytest.param(["four", TWENTY_WORDS], id="short or long"),
        pytest.param(["north east", "south east", "south west"], id="same first tokens"),
        pytest.param(["1", "10", "100"], id="one a prefix of another"),
        pytest.param(["退款", "café", "👍"], id="beyond ascii"),
        pytest.param(['say "hi"', "C:\\new", "say hi"], id="quotes and backslashes"),
    ],
)
def test_every_choice_can_win_and_comes_back_unchanged(copier, choices):
    assert [d["pick"].value for d in copier.decide_many(choices, enum(choices))] == choices


def test_choices_that_differ_in_a_line_break_or_a_leading_space_stay_apart(copier):
    choices = ["a\nb", "a b", " a b", "a"]
    result = copier.decide("a b", enum(choices))["pick"]
    assert result.value == "a b"
    assert sorted(result.probs) == sorted(choices)
    assert len(set(result.probs.values())) == len(choices)


def test_a_choice_whose_first_token_merges_with_the_prompt_can_win(copier):
    choices = ["/tmp", ".env", "home"]
    schema = enum(choices, tail='Copy: "', separator="")
    decisions = copier.decide_many([f'"{choice}' for choice in choices], schema)
    assert [decision["pick"].value for decision in decisions] == choices


def test_the_first_level_of_a_scale_can_win(copier):
    levels = ["terrible", "fair", "superb"]
    schema = {"mood": {"type": "score", "levels": levels, "proposer": Copying(ScoreProposer())}}
    assert [d["mood"].value for d in copier.decide_many(levels, schema)] == levels


def test_length_costs_a_choice_nothing(tiny_engine, monkeypatch):
    forward = tiny_engine.executor.runner.forward

    def indifferent(batch, selection):
        outputs = forward(batch, selection)
        return attrs.evolve(outputs, logits=np.zeros_like(outputs.logits))

    monkeypatch.setattr(tiny_engine.executor.runner, "forward", indifferent)
    probs = tiny_engine.decide("2 + 2", enum(["four", TWENTY_WORDS]))["pick"].probs
    assert probs == pytest.approx({"four": 0.5, TWENTY_WORDS: 0.5})


def test_an_exact_cache_hit_gives_the_same_answer_in_one_pass(copier):
    first, again = (copier.decide("twice over", enum(["twice over", "once"])) for _ in range(2))
    assert_same(first, again)
    assert again.stats.forward_passes == 1
    assert 0 < again.stats.tokens_computed < first.stats.tokens_computed


def test_the_check_for_any_model_passes_and_prints_its_memory(tiny_model, backend, capsys):
    assert check_model.main([str(tiny_model), "--backend", backend]) == 0
    assert "peak memory" in capsys.readouterr().out
