import numpy as np
import pytest

from pcd import StructuredSchema
from pcd.calibration.judge import Judge
from pcd.calibration.record import Record, Subject
from pcd.calibration.regression import Case, fit_for_unseen_tasks, fit_judge, fit_weights
from pcd.calibration.scaling import Calibration
from pcd.calibration.terms import FITTED, logits_of, terms_of
from pcd.proposers import Candidate, Proposal

FIELD = StructuredSchema({"x": {"type": "enum", "choices": ["a"]}}).fields["x"]
YES_OR_NO = Proposal([Candidate(True), Candidate(False)], layout="boolean")
UNSURE = np.zeros((1, 2))


def softmax(logits):
    return np.exp(logits - np.logaddexp.reduce(logits))


def calibration(weights, temperature=1.0):
    record = Record("model", Subject("", "", None, "", None), weights)
    return Calibration(temperature, record, "probes")


def test_a_model_that_says_yes_too_often_and_too_softly_is_corrected():
    random = np.random.default_rng(0)
    cases = [
        Case(terms_of(YES_OR_NO, np.array([odds / 2 + 1, 0])), int(random.logistic() > odds))
        for odds in random.normal(0, 2, 600)
    ]
    weights = fit_weights(FITTED["boolean"], cases)
    assert weights == pytest.approx({"model": 2, "yes": -2}, abs=0.35)


def test_what_is_left_out_gets_as_much_as_the_shortlist_misses():
    random = np.random.default_rng(0)
    cases = []
    for label in random.choice(6, 200, p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.05]):
        priors = np.sort(random.normal(size=6))[::-1]
        shown = [Candidate(i, prior=priors[i]) for i in range(3)]
        proposal = Proposal(shown, left_out=dict(enumerate(priors[3:], 3)), layout="shortlist")
        cases.append(Case(terms_of(proposal, random.normal(size=3)), label))
    weights = fit_weights(FITTED["shortlist"], cases)
    given = np.mean([softmax(logits_of(c.terms, weights))[3:].sum() for c in cases])
    assert given == pytest.approx(np.mean([case.label >= 3 for case in cases]), abs=0.01)


def test_a_model_that_fails_the_probes_is_not_turned_around():
    terms = terms_of(Proposal([Candidate("a"), Candidate("b")]), np.array([2.0, 0]))
    assert 0 < fit_weights(FITTED["enum"], [Case(terms, 1)] * 50)["model"] < 1


def test_a_liking_for_the_ends_of_a_scale_is_taken_out():
    proposal = Proposal(map(Candidate, range(3)), layout="score")
    said = np.log([0.45, 0.1, 0.45])
    weights = fit_weights(
        FITTED["score"], [Case(terms_of(proposal, said), i % 3) for i in range(60)]
    )
    probs = calibration({"score": weights}).scale(FIELD, proposal).answer(said).probs
    assert list(probs.values()) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_a_temperature_applies_on_top_of_the_weights():
    proposal = Proposal([Candidate("a"), Candidate("b")], layout="enum")
    answer = (
        calibration({"enum": {"model": 0.5}}, 0.5).scale(FIELD, proposal).answer(np.log([0.8, 0.2]))
    )
    assert answer.probs == pytest.approx({"a": 0.8, "b": 0.2})
    assert answer.calibration == "probes"


def test_a_proposal_of_no_known_layout_is_left_as_it_is_and_says_so():
    proposal = Proposal([Candidate("a"), Candidate("b")])
    answer = calibration({"enum": {"model": 0.5}}).scale(FIELD, proposal).answer(np.log([0.8, 0.2]))
    assert answer.probs == pytest.approx({"a": 0.8, "b": 0.2})
    assert answer.calibration == "none"


def test_a_case_counts_as_often_as_its_weight():
    terms = terms_of(YES_OR_NO, np.zeros(2))
    weights = fit_weights(["yes"], [Case(terms, 0, weight=90), Case(terms, 1, weight=30)])
    assert weights["yes"] == pytest.approx(np.log(3), abs=0.01)


def guessing_model(random, count):
    """Its words are noise, and one direction of its state knows the answer."""
    yes = random.random(count) < 0.3
    states = random.normal(size=(count, 32))
    states[:, 5] += 3 * yes
    cases = [Case(terms_of(YES_OR_NO, random.normal(size=2)), int(not label)) for label in yes]
    return cases, states, yes


def test_a_judge_finds_what_a_model_knows_but_does_not_say():
    random = np.random.default_rng(0)
    cases, states, _ = guessing_model(random, 400)
    judge, _ = fit_judge(3, cases, states, range(400))
    _, states, yes = guessing_model(random, 400)
    assert np.mean((judge.odds(UNSURE, states) > 0) == yes) > 0.85
    assert judge.odds(UNSURE, 50 * states) == pytest.approx(judge.odds(UNSURE, states), abs=1e-6)
    assert abs(judge.trust) < 0.1


def test_held_out_odds_gain_nothing_from_learning_a_group_by_heart():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    yes, states = (random.random(100) < 0.5)[groups], random.normal(size=(100, 400))[groups]
    cases = [Case(terms_of(YES_OR_NO, np.zeros(2)), int(not label)) for label in yes]
    judge, held_out = fit_judge(3, cases, states, groups)
    assert np.mean((judge.odds(UNSURE, states) > 0) == yes) > 0.95
    assert np.mean((held_out > 0) == yes) < 0.65


def test_the_judge_comes_before_the_slope_the_offset_and_the_temperature():
    judge = Judge.of(1, trust=0.5, bias=0.1, vector=np.array([5.0, 0]))
    [odds] = judge.odds(np.array([[-0.1, -3.1]]), np.array([[3.0, 4.0]]))
    assert odds == pytest.approx(0.5 * 3 + 5 * 3 / 5 + 0.1)
    scale = calibration({"boolean": {"model": 2, "yes": -1}}, 4.0).scale(FIELD, YES_OR_NO)
    for given in (odds, -odds, 0.5):
        probs = scale.answer(np.array([given, 0])).probs
        assert np.log(probs[True] / probs[False]) == pytest.approx((2 * given - 1) / 4)
    assert scale.answer(np.array([-1e6, 0])).probs == {True: 0, False: 1}


def test_a_proposals_weight_scales_the_model_alike_in_fitting_and_in_answering():
    shown = [Candidate("a", prior=1.0), Candidate("b")]
    proposal = Proposal(shown, left_out={"c": 0.0}, layout="shortlist", weight=0.25)
    weights, said = {"model": 2.0, "prior": 1.0, "left_out": 0.0}, np.log([0.2, 0.8])
    probs = list(
        calibration({"shortlist": weights}).scale(FIELD, proposal).answer(said).probs.values()
    )
    assert probs == pytest.approx(softmax(0.5 * np.log([0.2, 0.8, 0.5]) + [1, 0, 0]))
    assert probs == pytest.approx(softmax(logits_of(terms_of(proposal, said), weights)))


def tasks_with(yes_rates):
    """A model that knows nothing, on kinds of task with these shares of yes."""
    terms = {"model": np.log([0.5, 0.5]), "yes": np.array([1.0, 0.0])}
    return [
        Case(terms, int(row >= 20 * rate), group=kind)
        for kind, rate in enumerate(yes_rates)
        for row in range(20)
    ]


def test_an_offset_is_kept_only_if_it_helps_on_kinds_of_task_that_it_did_not_see():
    one_rare_kind, all_rare = tasks_with([0.5, 0.5, 0.5, 0.05]), tasks_with([0.1, 0.2, 0.1, 0.15])
    assert fit_weights(["model", "yes"], one_rare_kind)["yes"] < -0.3
    assert fit_for_unseen_tasks("boolean", one_rare_kind)["yes"] == 0
    assert fit_for_unseen_tasks("boolean", all_rare)["yes"] < -1


def test_probes_of_lists_that_are_all_answered_rightly_do_not_lead_to_certainty():
    easy = [Case({"model": np.array([0.0, -6.0, -6.0])}, 0)] * 100
    slope = fit_for_unseen_tasks("enum", easy)["model"]
    assert 1 / (1 + 2 * np.exp(-6 * slope)) == pytest.approx(0.95 + 0.05 / 3, abs=0.005)
