import pytest
from openai.types import Decision

from tests.server.harness import PREDICATE, TEXT, spy

PATH = "/v1/decisions"
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}


def choice(*values):
    return {"type": "choice", "instructions": "Which?", "choices": [{"value": v} for v in values]}


def test_answers_keep_the_questions_order_names_and_value_types(server):
    score = {"type": "score", "name": "n", "instructions": "How bad?"}
    score["levels"] = [{"label": "Low"}, {"label": "High", "description": "Act today"}]
    reply = server.post(PATH, questions=[PREDICATE, choice(True, "true") | {"name": "n"}, score])
    Decision.model_validate(reply.json(), strict=True)
    first, second, third = reply.json()["answers"]
    assert [first["name"], second["name"], third["name"]] == [None, "n", "n"]
    assert [option["value"] for option in second["probabilities"]] == [True, "true"]
    assert second["probabilities"][0]["probability"] != pytest.approx(0.5)
    assert [level["label"] for level in third["probabilities"]] == ["Low", "High"]
    assert third["score"] == pytest.approx(third["probabilities"][1]["probability"])


def test_the_protocols_agree_however_the_input_is_written(server):
    expected = server.post("/v1/systemone").json()["answers"]["hurt"]["noul"]
    for input_ in (TEXT, [{"role": "user", "content": [{"type": "input_text", "text": TEXT}]}]):
        (answer,) = server.post(PATH, input=input_).json()["answers"]
        assert answer["probability"] == pytest.approx(expected, abs=1e-4)


def test_every_kind_of_item_reaches_the_model(server, quick_engine, monkeypatch):
    calls = spy(monkeypatch, quick_engine, "_prepare")
    items = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_json", "data": {"city": "Zürich"}}]},
        {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "rain"},
        {"type": "custom_tool_call", "call_id": "2", "name": "shell", "input": "ls"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": "a.txt"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
    ]
    assert server.post(PATH, input=items).status_code == 200
    assert calls[0][0].text.splitlines() == [
        "developer: Be brief.",
        'user: {"city": "Zürich"}',
        "assistant: calls weather({})",
        "tool: rain",
        "assistant: calls shell(ls)",
        "tool: a.txt",
        "assistant: No.",
    ]


def test_usage_reports_the_cached_tokens(server):
    first, second = (server.post(PATH, input="Never seen before.").json()["usage"] for _ in "12")
    assert first["total_tokens"] == second["total_tokens"] == second["input_tokens"]
    cached = [usage["input_tokens_details"]["cached_tokens"] for usage in (first, second)]
    assert cached[0] < cached[1] < second["input_tokens"]


@pytest.mark.parametrize(
    ("param", "value", "words"),
    [
        ("input", [{"role": "user", "content": [IMAGE]}], "text only"),
        ("input", [{"type": "function_call_output", "call_id": "9", "output": ""}], "call_id"),
        ("questions", [PREDICATE | {"instructions": [IMAGE]}], "text only"),
        ("questions", [choice("a", "a")], "different value"),
        ("questions", [choice(*map(str, range(256)))], "at most 255"),
        ("questions", [], "at least 1"),
        ("model", ..., "required"),
    ],
)
def test_an_invalid_request_gets_a_400_that_names_the_parameter(server, param, value, words):
    reply = server.post(PATH, **{param: value})
    error = reply.json()["error"]
    assert (reply.status_code, error["type"], error["param"]) == (
        400,
        "invalid_request_error",
        param,
    )
    assert words in error["message"]
