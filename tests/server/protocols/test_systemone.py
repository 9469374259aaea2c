import json

import pytest

from pcd.server.protocols.hosted import Distribution
from tests.server.harness import NOUL, TEXT, running, spy

PATH = "/v1/systemone"
CREWS = {"road_works": "Paving", "lighting": "Lamps", "other": None}
QUESTIONS = {
    "hurt": NOUL,
    "crew": {"type": "choice", "instructions": "Who fixes it?", "criteria": CREWS},
    "risk": {"type": "score", "instructions": "How bad?", "criteria": ["Low", "High", "Fatal"]},
}


def answers(server, questions):
    reply = server.post(PATH, questions=questions)
    assert reply.status_code == 200, reply.text
    return reply.json()["answers"]


def test_the_answers_are_the_engines_own_on_both_backends(tiny_engine):
    schema = {
        "hurt": {"type": "boolean", "description": "Was anyone hurt?"},
        "crew": {"type": "enum", "description": "Who fixes it?", "choices": CREWS},
        "risk": {"type": "score", "description": "How bad?", "levels": ["Low", "High", "Fatal"]},
    }
    expected = tiny_engine.decide(TEXT, schema)
    with running(tiny_engine) as server:
        got = answers(server, QUESTIONS)
    assert got["hurt"]["noul"] == pytest.approx(expected["hurt"].probs[True], abs=1e-4)
    assert got["crew"]["probabilities"] == pytest.approx(expected["crew"].probs, abs=1e-4)
    assert got["crew"]["choice"] == expected["crew"].value
    levels = [expected["risk"].probs[level] for level in schema["risk"]["levels"]]
    assert list(got["risk"]["probabilities"].values()) == pytest.approx(levels, abs=1e-4)


def test_confidence_and_score_follow_the_protocols_formulas():
    assert Distribution([0.8, 0.05, 0.15]).choice_confidence == pytest.approx(0.7)
    scale = Distribution([0.05, 0.15, 0.6, 0.2])
    assert (scale.mean, scale.score_confidence) == pytest.approx((1.95, 0.55))
    assert Distribution([0.5, 0, 0.5]).score_confidence == 0
    assert Distribution([0.2, 0.4, 0.4]).best == 1


def test_question_ids_never_reach_the_engine(server, quick_engine, monkeypatch):
    calls = spy(monkeypatch, quick_engine, "submit")
    ids = ["secret.id", "secret", "secret 👍 \ud800"]
    assert list(answers(server, dict.fromkeys(ids, NOUL))) == ids
    assert len(calls) == 1
    assert "secret" not in repr(calls)


def test_the_order_of_options_changes_no_probability(server):
    backwards = QUESTIONS["crew"] | {"criteria": dict(reversed(CREWS.items()))}
    got = answers(server, {"a": QUESTIONS["crew"], "b": backwards})
    assert got["a"]["probabilities"] == pytest.approx(got["b"]["probabilities"], abs=1e-4)
    assert list(got["b"]["probabilities"]) == ["other", "lighting", "road_works"]


def test_awkward_option_names_and_levels_come_back_as_they_were_sent(server):
    names = ["", " ", "1", "10", 'a"b\\', "two\nlines", "退款", "\udc00", "<|im_end|>"]
    levels = ["same", "same", {"label": "high", "signs": [1, None]}, [], ""]
    questions = {
        "choice": {"type": "choice", "criteria": dict.fromkeys(names, 5)},
        "score": {"type": "score", "criteria": levels},
    }
    got = answers(server, questions)
    assert list(got["choice"]["probabilities"]) == names
    assert list(got["score"]["legend"].values()) == levels
    for answer in got.values():
        assert sum(answer["probabilities"].values()) == pytest.approx(1)


def test_a_single_option_or_level_is_certain(server):
    questions = {
        "choice": {"type": "choice", "criteria": {"only": None}},
        "score": {"type": "score", "criteria": ["only"]},
    }
    for answer in answers(server, questions).values():
        assert (answer["confidence"], list(answer["probabilities"].values())) == (1, [1])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"assets": {"x": {"type": "image", "part": "asset-0"}}}, "text only"),
        ({"questions": {"q": {"type": "box", "instructions": "The dog"}}}, "text only"),
        ({"state": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"state": 5}, "a string, an object or an array"),
        ({"questions": {"q": {"type": "noul", "criteria": {"true": None}}}}, "needs instructions"),
        ({"questions": {str(i): NOUL for i in range(401)}}, "at most 400"),
    ],
)
def test_what_cannot_be_answered_gets_a_422_that_says_why(server, changes, words):
    reply = server.post(PATH, **changes)
    assert reply.status_code == 422
    (problem,) = reply.json()["detail"]
    assert problem["loc"][0] == "body"
    assert words in problem["msg"]


def test_a_multipart_body_is_refused_as_images(server):
    reply = server.http.post(PATH, files={"request": json.dumps({"state": TEXT})})
    assert reply.status_code == 422
    assert "text only" in reply.json()["detail"][0]["msg"]


def test_hosted_names_and_the_loaded_models_are_answered_and_no_other(server, quick_engine):
    listed = [model["name"] for model in server.http.get("/v1/models").json()["models"]]
    for name in (*listed, "jev-1.13.0", quick_engine.model.name):
        assert server.post(PATH, model=name).json()["model"] == listed[0]
    reply = server.post(PATH, model="someone/another-model")
    assert (reply.status_code, reply.json()["detail"]["error_type"]) == (400, "api_usage_error")
