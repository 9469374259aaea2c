"""The hosted APIs' own clients, on a real model, with nothing changed but the address."""

from typing import Literal

import openai
import pydantic
import pytest
import typesafe_sdk
from langchain_typesafe import Choice, Noul, Score, TypeSafeClassifier
from pydantic_ai import Agent

from pcd.server import body
from tests.server.harness import running, spy

REVIEW = "I love this phone. The camera is wonderful, and I am very happy with it."
PRODUCTS = ["phone", "sofa", "pizza"]
QUESTIONS = {
    "happy": {"type": "noul", "instructions": "Is the writer happy?"},
    "product": {
        "type": "choice",
        "instructions": "What is the product?",
        "criteria": dict.fromkeys(PRODUCTS),
    },
    "rating": {"type": "score", "instructions": "How good is it?", "criteria": ["bad", "good"]},
}


@pytest.fixture(autouse=True)
def addresses(real_server, monkeypatch):
    """Every client finds our server here, so that none can fall back to its hosted one."""
    for name in ("TYPESAFE", "SYSTEM_ONE", "OPENAI"):
        suffix = "/v1" if name == "OPENAI" else ""
        monkeypatch.setenv(f"{name}_BASE_URL", real_server.url + suffix)
        monkeypatch.setenv(f"{name}_API_KEY", "local")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="module")
def expected(engine):
    """What the engine says to the same questions, with no HTTP in between."""
    schema = {
        "happy": {"type": "boolean", "description": "Is the writer happy?"},
        "product": {"type": "enum", "description": "What is the product?", "choices": PRODUCTS},
        "rating": {"type": "score", "description": "How good is it?", "levels": ["bad", "good"]},
    }
    return engine.decide(REVIEW, schema)


def check(answers, expected):
    assert answers["product"].choice == expected["product"].value
    assert answers["happy"].noul == pytest.approx(expected["happy"].probs[True], abs=1e-3)
    assert answers["rating"].score == pytest.approx(expected["rating"].probs["good"], abs=1e-3)


def test_typesafes_sdk_reads_all_three_answers_and_the_models(real_server, expected):
    with typesafe_sdk.TypeSafeClient(base_url=real_server.url, timeout=120) as client:
        result = client.system_one(REVIEW, QUESTIONS)
        assert "jev-latest" in [model.name for model in client.models.list().models]
    check(result.answers, expected)
    assert result.model == "SmolLM2-135M-Instruct"
    assert result.request_id
    assert result.usage.input_tokens > 0


def test_typesafes_sdk_may_compress_its_body(real_server, expected, monkeypatch):
    decoded = spy(monkeypatch, body, "_decode")
    with typesafe_sdk.TypeSafeClient(base_url=real_server.url, timeout=120) as client:
        result = client.system_one(REVIEW, QUESTIONS | {"long id" * 200: QUESTIONS["happy"]})
    assert [encoding for _, encoding, _ in decoded] == ["zstd"]
    check(result.answers, expected)


def test_openais_client_reads_its_answers_and_the_models(real_server, expected):
    choices = [{"value": product} for product in PRODUCTS]
    question = {"type": "choice", "instructions": "What is the product?", "choices": choices}
    with openai.OpenAI(base_url=f"{real_server.url}/v1") as client:
        decision = client.decisions.create(model="gpt-6-luna", input=REVIEW, questions=[question])
        assert "gpt-6-luna" in [model.id for model in client.models.list()]
    assert decision.answers[0].choice == expected["product"].value
    assert decision._request_id


def test_refusals_become_each_clients_own_exceptions(quick_engine):
    with running(quick_engine, keys=("right",)) as server:
        wrong = typesafe_sdk.TypeSafeClient(base_url=server.url, api_key="wrong")
        with wrong, pytest.raises(typesafe_sdk.TypeSafeAuthenticationError, match="key is wrong"):
            wrong.system_one(REVIEW, QUESTIONS)
        right = openai.OpenAI(base_url=f"{server.url}/v1", api_key="right")
        with right, pytest.raises(openai.BadRequestError, match="at least 1") as raised:
            right.decisions.create(model="gpt-6-luna", input=REVIEW, questions=[])
    assert raised.value.param == "questions"


class Review(pydantic.BaseModel):
    product: Literal["phone", "sofa", "pizza"] = pydantic.Field(description="What is the product?")
    happy: bool = pydantic.Field(description="Is the writer happy?")


@pytest.mark.parametrize(
    "model", ["system-one:jev-latest", "typesafe:jev-latest", "openai-decisions:gpt-6-luna"]
)
def test_a_pydantic_ai_agent_fills_in_its_output_type(real_server, engine, model, monkeypatch):
    asked = spy(monkeypatch, engine, "submit")
    agent = Agent(model, output_type=Review)
    assert agent.model.base_url.startswith(real_server.url)
    output = agent.run_sync(REVIEW).output
    product, happy = engine.decide(*asked[0]).values.values()
    assert output == Review(product=product, happy=happy)


@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_langchains_classifier_reads_its_answers(real_server, expected):
    kinds = {"noul": Noul, "choice": Choice, "score": Score}
    questions = {name: kinds[asked["type"]](**asked) for name, asked in QUESTIONS.items()}
    classifier = TypeSafeClassifier(base_url=real_server.url, timeout=120)
    result = classifier.invoke({"state": REVIEW, "questions": questions})
    check(result.answers, expected)
