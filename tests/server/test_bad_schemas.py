"""Schemas and tools that are nearly right, which reach further than OpenAPI-driven fuzzing."""

import random

from pcd.server.settings import ALLOWED_KEYS

ROUNDS = 150
FIELDS = [
    {"type": "enum", "choices": ["a", "b"], "min_prob": {"a": 0.5}},
    {"type": "score", "levels": [{"value": 1, "label": "low"}, 2]},
    {"type": "multi", "choices": {"a": "A", "b": None}, "max_items": 1},
    {"type": "boolean", "depends_on": {"other": True}},
    {"type": "string", "pattern": "[ab]+", "max_tokens": 3},
    {"type": "string", "extract": True, "max_length": 5, "max_tokens": 3},
    {"type": "number", "minimum": 0, "max_tokens": 3},
    {"type": "array", "items": {"type": "integer"}, "max_tokens": 3},
    {"type": "object", "fields": {"inner": {"type": "boolean"}}},
]
PROPERTIES = [
    {"enum": ["a", 1, None]},
    {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": True, "maxItems": 2},
    {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
    {"type": "integer", "minimum": 0, "maximum": 9},
    {"type": "object", "properties": {"inner": {"const": 1}}, "required": ["inner"]},
]
KEYWORDS = "type enum const items prefixItems anyOf oneOf allOf $ref required properties pattern"
KEYWORDS += " format minLength maxLength minItems minimum multipleOf nullable additionalProperties"
JUNK = [None, True, 0, -1, 1.5, 10**30, 1e308, "", " ", "(", "#", "\ud800", "string", "other"]
JUNK += [[], [None], [[]], [{}], ["a", "a"], {}, {"": {}}, {"type": []}]


def spoil(rng, value, keys):
    """Changes or adds one thing, at any depth."""
    if isinstance(value, list) and value and rng.random() < 0.7:
        return [spoil(rng, value[0], keys), *value[1:]]
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if rng.random() < 0.4 else keys)
        return value | {key: spoil(rng, value.get(key), keys)}
    return rng.choice(JUNK)


def test_no_spoilt_schema_or_tool_gives_a_server_error(server):
    rng, statuses, failures = random.Random(0), set(), []
    for _ in range(ROUNDS):
        field = spoil(rng, rng.choice(FIELDS), sorted(ALLOWED_KEYS))
        shape = spoil(rng, rng.choice(PROPERTIES), KEYWORDS.split())
        record = {"type": "object", "properties": {"x": shape}, "required": ["x"]}
        tools = [{"name": "tool", "parameters": record}]
        for path, body in (
            ("/v1/decide", {"schema": {"x": field, "other": {"type": "boolean"}}}),
            ("/v1/decide", {"schema": {"x": {"type": "json", "schema": record, "max_tokens": 3}}}),
            ("/v1/call", {"tools": tools, "max_tokens": 3}),
            ("/v1/decide", {"schema": record, "context": None}),  # Built, and then not run.
        ):
            status = server.post(path, **{"context": "a b"} | body).status_code
            statuses.add(status)
            if status >= 500:
                failures.append(body)
    assert not failures
    assert statuses >= {200, 422}


def test_references_cannot_blow_a_small_request_up(server):
    def record(count, target):
        return {"type": "object", "properties": {str(i): {"$ref": target} for i in range(count)}}

    long = record(400, "#/$defs/a") | {"$defs": {"a": {"description": "word " * 7000}}}
    doubling = {str(i): record(2, f"#/$defs/{i + 1}") for i in range(12)} | {"12": {}}
    tools = [
        {"name": str(i), "parameters": {"$ref": "#/$defs/0", "$defs": doubling}} for i in range(50)
    ]
    for reply in (
        server.post("/v1/decide", schema=long),
        server.post("/v1/call", context="a b", tools=tools),
    ):
        assert reply.status_code == 422
        assert "expands to over" in reply.text
