import numpy as np
import pytest

from pcd import StructuredSchema
from pcd.calibration import Calibration, Record
from pcd.calibration.record import Subject
from pcd.calibration.regression import fit_weights
from pcd.calibration.terms import FITTED, logits_of, terms_of
from pcd.proposers import Candidate, Proposal

FIELD = StructuredSchema({"x": {"type": "enum", "choices": ["a"]}}).fields["x"]


def softmax(logits):
    return np.exp(logits - np.logaddexp.reduce(logits))


def calibration(weights, temperature=1.0):
    record = Record("model", Subject("", "", None, "", None), weights)
    return Calibration(temperature, record, "probes")


def test_a_model_that_says_yes_too_often_and_too_softly_is_corrected():
    random = np.random.default_rng(0)
    proposal = Proposal([Candidate(True), Candidate(False)], layout="boolean")
    cases = [
        (terms_of(proposal, np.array([odds / 2 + 1, 0])), int(random.logistic() > odds))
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
        cases.append((terms_of(proposal, random.normal(size=3)), label))
    weights = fit_weights(FITTED["shortlist"], cases)
    given = np.mean([softmax(logits_of(terms, weights))[3:].sum() for terms, _ in cases])
    assert given == pytest.approx(np.mean([label >= 3 for _, label in cases]), abs=0.01)


def test_a_model_that_fails_the_probes_is_not_turned_around():
    terms = terms_of(Proposal([Candidate("a"), Candidate("b")]), np.array([2.0, 0]))
    assert 0 < fit_weights(FITTED["enum"], [(terms, 1)] * 50)["model"] < 1


def test_a_liking_for_the_ends_of_a_scale_is_taken_out():
    proposal = Proposal(map(Candidate, range(3)), layout="score")
    said = np.log([0.45, 0.1, 0.45])
    weights = fit_weights(FITTED["score"], [(terms_of(proposal, said), i % 3) for i in range(60)])
    probs = calibration({"score": weights}).answer(FIELD, proposal, said).probs
    assert list(probs.values()) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_a_temperature_applies_on_top_of_the_weights():
    proposal = Proposal([Candidate("a"), Candidate("b")], layout="enum")
    answer = calibration({"enum": {"model": 0.5}}, 0.5).answer(FIELD, proposal, np.log([0.8, 0.2]))
    assert answer.probs == pytest.approx({"a": 0.8, "b": 0.2})
    assert answer.calibration == "probes"


def test_a_proposal_of_no_known_layout_is_left_as_it_is_and_says_so():
    proposal = Proposal([Candidate("a"), Candidate("b")])
    answer = calibration({"enum": {"model": 0.5}}).answer(FIELD, proposal, np.log([0.8, 0.2]))
    assert answer.probs == pytest.approx({"a": 0.8, "b": 0.2})
    assert answer.calibration == "none"
