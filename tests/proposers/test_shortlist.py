import itertools

import pytest

from pcd import PcdError
from pcd.models.embedder import Embedder
from pcd.prompt.wording import option_list
from pcd.proposers import ShortlistProposer
from pcd.testing import ScriptedEngine, check_proposer
from tests.engines import load

TRADES = [
    *("accountant", "actor", "architect", "baker", "bus_driver", "butcher", "carpenter", "dentist"),
    *("electrician", "farmer", "firefighter", "hairdresser", "journalist", "judge", "librarian"),
    *("mechanic", "nurse", "pilot", "plumber", "programmer", "translator", "waiter"),
]
PIPES = "I fix leaking pipes and blocked drains."


def trade(choices=TRADES, **more):
    return {"type": "enum", "description": "What is their job?", "choices": choices, **more}


@pytest.fixture(scope="module")
def propose():
    embedder = Embedder()

    def one(context, field, **arguments):
        return check_proposer(ShortlistProposer(embedder, **arguments), [context], field)[0]

    return one


def best(proposal):
    return max(proposal.candidates, key=lambda candidate: candidate.prior).value


def test_a_long_list_takes_one_pass_and_every_choice_gets_a_probability(tiny_engine):
    decision = tiny_engine.decide(PIPES, {"job": trade()})
    probs = decision["job"].probs
    assert set(probs) == set(TRADES)
    assert min(probs.values()) > 0
    assert sum(probs.values()) == pytest.approx(1)
    assert decision.stats.forward_passes == 1


def test_the_schemas_order_and_other_fields_change_nothing(tiny_engine):
    alone = tiny_engine.decide("I work with my hands.", {"job": trade()})
    schema = {"other": trade([*TRADES, "other"]), "job": trade(TRADES[::-1])}
    together = tiny_engine.decide("I work with my hands.", schema)
    assert together["job"].probs == pytest.approx(alone["job"].probs, abs=1e-4)


def test_fields_share_one_embedding_of_the_context(tiny_engine):
    schema = {"job": trade(), "next_job": trade(TRADES[1:])}
    tiny_engine.decide("The choices are embedded once.", schema)
    assert tiny_engine.decide(PIPES, schema).stats.embedder_calls == 1


@pytest.mark.parametrize("field", [trade(TRADES[:20]), trade(proposer="enum")])
def test_a_short_list_or_a_field_that_opts_out_needs_no_embedder(tiny_engine, field):
    assert tiny_engine.decide(PIPES, {"job": field}).stats.embedder_calls == 0


def test_with_the_embedder_off_the_model_reads_the_whole_list(tiny_model):
    with load(tiny_model, embedder="off") as engine:
        default, whole = (
            engine.decide(PIPES, {"job": field})["job"].probs
            for field in (trade(), trade(proposer="enum"))
        )
    assert default == pytest.approx(whole, abs=1e-4)


def test_a_scripted_engine_can_answer_with_any_choice():
    engine = ScriptedEngine({"job": "judge"})
    assert engine.decide(PIPES, {"job": trade(proposer="shortlist")}).values == {"job": "judge"}


def test_a_real_model_picks_among_thousands_of_choices(engine):
    colours = ["red", "blue", "green", "black", "white", "pink", "grey", "brown", "gold", "teal"]
    goods = ["sofa", "kettle", "bicycle", "scarf", "lamp", "tent", "guitar", "vase", "rug", "boat"]
    choices = [f"{c} {g} for a {t}" for c, g, t in itertools.product(colours, goods, TRADES)]
    result = engine.decide("The dentist wants a green tent.", {"item": trade(choices)})["item"]
    assert result.value == "green tent for a dentist"
    assert len(result.probs) == 2200


def test_a_clear_case_shows_fewer_choices_than_a_vague_one(propose):
    clear, vague = (propose(text, trade(), size=5) for text in ("I am a plumber.", "I like it."))
    assert (len(clear.candidates), len(vague.candidates)) == (2, 5)
    assert len(vague.left_out) == len(TRADES) - 5


def test_one_sentence_in_a_long_text_is_found(propose):
    filler = "It was a quiet day and nothing much happened. " * 50
    assert best(propose(f"{filler}{PIPES} {filler}", trade())) == "plumber"


def test_a_transcript_is_drafted_from_its_latest_messages(propose):
    texts = ["I am a pilot.", *["Go on."] * 4, PIPES]
    messages = [{"role": "user", "content": text} for text in texts]
    assert best(propose(messages, trade())) == "plumber"


def test_example_texts_draw_a_context_to_their_choice(propose):
    choices = {name: {} for name in TRADES} | {
        "tier_two": {"examples": ["I repair pipes and drains"]}
    }
    assert best(propose(PIPES, trade(choices))) == "tier_two"


def test_codes_are_shown_and_said_as_their_descriptions(propose):
    proposal = propose(PIPES, trade({f"{i:04}": name for i, name in enumerate(TRADES)}))
    assert best(proposal) == "0018"
    assert "plumber" in option_list(proposal.options)
    assert "0018" not in option_list(proposal.options)


def test_a_code_with_no_description_is_drafted_when_the_text_names_it(propose):
    assert best(propose("Please resend order 417.", trade(list(range(300, 600))))) == 417


def test_a_catch_all_is_always_shown_and_leads_when_nothing_fits(propose):
    fitting, stray = (
        propose(text, trade([*TRADES, "other"])) for text in (PIPES, "What a sunset!")
    )
    assert (best(fitting), best(stray)) == ("plumber", "other")
    assert fitting.candidates[-1].value == "other"


def test_a_catch_all_with_an_odd_name_is_shown_as_other(propose):
    proposal = propose(PIPES, trade([*TRADES, "zz"], description="Job? Use zz if no other fits."))
    assert proposal.options[-1] == ("other", None)
    assert proposal.candidates[-1].value == "zz"


@pytest.mark.parametrize("text", ["Ich schneide den Leuten die Haare.", "我每天给病人拔牙。"])
def test_text_in_another_language_gets_the_answer_of_the_whole_list(tiny_engine, text):
    decision = tiny_engine.decide(text, {"job": trade(), "whole": trade(proposer="enum")})
    assert decision["job"].probs == pytest.approx(decision["whole"].probs, abs=1e-4)


def test_a_size_under_two_is_refused(tiny_engine):
    with pytest.raises(PcdError, match="size must be a whole number of at least 2"):
        tiny_engine.decide(PIPES, {"job": trade(proposer="shortlist", proposer_args={"size": 1})})


def test_a_rare_word_decides_between_descriptions_that_embed_alike(propose, monkeypatch):
    makers = ["Zorblat", "Zorvex", "Zornik", "Zorquil", "Zormand", "Zorpath", "Zorgle", "Zorwin"]
    field = trade({maker.lower(): f"Spare parts for {maker} pumps" for maker in makers})

    def lead(maker):
        proposal = propose(f"The seal on our {maker} is leaking.", field)
        priors = {c.value: c.prior for c in proposal.candidates} | proposal.left_out
        return priors.pop(maker.lower()) - max(priors.values())

    with_words = list(map(lead, makers))
    monkeypatch.setattr("pcd.proposers.shortlist._COSINES_AN_OVERLAP", 0)
    assert all(ours > lead(maker) + 1 for ours, maker in zip(with_words, makers, strict=True))


def test_shared_words_take_nothing_from_a_catch_all(propose, monkeypatch):
    described = {name: f"Where is the nearest {name.replace('_', ' ')}" for name in TRADES}
    field = trade(described | {"other": "Anything else"})

    def lead_of_other():
        priors = {c.value: c.prior for c in propose("where is Mount Everest", field).candidates}
        return priors.pop("other") - max(priors.values())

    with_words = lead_of_other()
    monkeypatch.setattr("pcd.proposers.shortlist._COSINES_AN_OVERLAP", 0)
    assert with_words == pytest.approx(lead_of_other())


def test_rare_words_that_the_descriptions_have_do_not_make_a_text_foreign(propose):
    acids = ["ethyl", "methyl", "propyl", "butyl", "pentyl", "hexyl", "heptyl", "octyl", "nonyl"]
    field = trade({f"C{i}": f"{acid} phthalates and adipates" for i, acid in enumerate(acids)})
    assert propose("heptyl phthalates, adipates", field, size=2).layout == "shortlist"


def test_the_model_counts_for_less_where_a_choice_matches_closely(propose):
    exact, vague = (propose(text, trade()).weight for text in ("plumber", "Up early again."))
    assert 0 < exact < 0.3 < 0.6 < vague <= 1
