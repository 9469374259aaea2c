import dataclasses
import datetime
import enum
from collections.abc import Callable
from typing import Annotated, Literal

import attrs
import jsonschema
import pydantic
import pytest

from pcd import PcdError, StructuredSchema
from pcd.testing import ScriptedEngine


class Team(enum.Enum):
    BILLING = "billing"
    TECH = "tech"


@dataclasses.dataclass
class Sender:
    angry: Annotated[bool, "Is the sender angry?"]
    since: datetime.date | None


@dataclasses.dataclass
class DataTicket:
    team: Team
    size: Literal[1, 10]
    paid: bool | None
    tags: list[Literal["a", "b"]]
    sender: Sender
    note: str = "none"


@attrs.frozen
class AttrsTicket:
    team: Team
    size: Literal[1, 10]
    paid: bool | None
    tags: list[Literal["a", "b"]]
    sender: Sender
    note: str = "none"


class PydanticTicket(pydantic.BaseModel):
    team: Team
    size: Literal[1, 10]
    paid: bool | None
    tags: list[Literal["a", "b"]]
    sender: Sender
    note: str = "none"


@dataclasses.dataclass
class Chain:
    rest: "Chain | None"


SCRIPT = {
    "team": "tech",
    "size": 10,
    "paid": None,
    "tags": ["b"],
    "sender.angry": True,
    "sender.since": "2020-02-03",
    "note": None,
}


@pytest.mark.parametrize("kind", [DataTicket, AttrsTicket, PydanticTicket])
def test_a_class_comes_back_as_an_instance(kind):
    sender = Sender(angry=True, since=datetime.date(2020, 2, 3))
    expected = kind(team=Team.TECH, size=10, paid=None, tags=["b"], sender=sender)
    assert ScriptedEngine(SCRIPT).decide("text", kind).instance == expected


def test_members_whose_values_can_be_listed_become_closed_fields():
    fields = StructuredSchema(DataTicket).fields
    assert [field.type for field in fields.values()] == [
        "enum",
        "enum",
        "enum",
        "multi",
        "boolean",
        "json",
        "json",
    ]
    assert fields["sender.angry"].description == "Is the sender angry?"


def test_no_instance_is_made_up_when_a_field_abstains():
    engine = ScriptedEngine(SCRIPT | {"team": {"tech": 0.6}}, output={"min_prob": 0.9})
    with pytest.raises(PcdError, match="team abstained"):
        _ = engine.decide("text", DataTicket).instance


def test_a_decision_validates_under_the_json_schema_that_it_was_given(tiny_engine):
    schema = {
        "$defs": {"level": {"oneOf": [{"const": "low"}, {"const": "high", "description": "Now"}]}},
        "type": "object",
        "properties": {
            "type": {"$ref": "#/$defs/level"},
            "a.b": {"type": ["boolean", "null"]},
            "count": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9},
            "place": {
                "type": "object",
                "properties": {"x": {"enum": [1, "one", ""]}},
                "required": ["x"],
            },
            "pair": {
                "type": "array",
                "items": {"enum": list("abc")},
                "minItems": 2,
                "uniqueItems": True,
            },
        },
        "required": ["type", "a.b", "pair"],
        "additionalProperties": False,
    }
    decision = tiny_engine.decide("text", schema)
    assert not any(decision[name].abstained for name in decision)
    jsonschema.validate(decision.values, schema)


@pytest.mark.parametrize(
    "member",
    [
        {"enum": [0, False, "0"]},
        {"anyOf": [{"enum": ["a", "b"]}, {"enum": ["b"]}]},
        {"type": ["string", "null"], "const": "a", "minLength": 1},
        {"type": "string", "format": "path", "pattern": "^/[a-z]$"},
        {"type": "object", "propertyNames": {"type": "string"}, "maxProperties": 0},
        {
            "properties": {"a": {"const": 1}},
            "required": ["b"],
            "additionalProperties": {"const": 2},
        },
        {
            "type": "object",
            "properties": {"kind": {"enum": [1, 2]}, "on": {"type": "boolean"}},
            "required": ["kind", "on"],
            "maxProperties": 2,
            "anyOf": [{"properties": {"kind": {"const": 2}}}],
        },
    ],
)
def test_an_awkward_property_gets_a_valid_value(tiny_engine, member):
    schema = {"type": "object", "properties": {"x": member}, "required": ["x"]}
    jsonschema.validate(tiny_engine.decide("text", schema).values, schema)


def test_our_own_form_may_have_fields_named_type_and_properties():
    flag = {"type": "boolean"}
    assert list(StructuredSchema({"type": flag, "properties": flag}).fields) == [
        "type",
        "properties",
    ]


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ({"not": {"type": "string"}}, 'schema.x: the keyword "not" is not supported'),
        ({"type": "array", "items": {"contains": {}}}, 'schema.x.items: the keyword "contains"'),
        ({"allOf": [{}, {}]}, '"allOf"'),
        ({"$ref": "other.json#/a"}, "must point within the schema"),
        ({"$ref": "#/$defs/missing"}, "leads nowhere"),
        ({"$ref": "#"}, 'recursive "\\$ref"'),
        ({"type": "str"}, 'did you mean "string"'),
        ({"maxLength": -1}, '"maxLength" cannot be -1'),
        ({"const": b"raw"}, '"const" cannot be a bytes'),
        ({"properties": {"a": {}}, "required": ["b"], "additionalProperties": False}, '"b" is'),
        ({"maxLength": "5"}, '"maxLength" cannot be "5"'),
    ],
)
def test_an_unsupported_keyword_is_named(member, message):
    with pytest.raises(PcdError, match=message):
        StructuredSchema({"type": "object", "properties": {"x": member}})


def test_references_cannot_multiply_a_schema_without_bound():
    levels = {f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 10} for i in range(9)}
    schema = {"$defs": levels | {"d9": {}}, "properties": {"x": {"$ref": "#/$defs/d0"}}}
    with pytest.raises(PcdError, match="expands to over"):
        StructuredSchema(schema)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (dataclasses.make_dataclass("Blob", [("data", bytes)]), "Blob.data: the type bytes"),
        (Chain, "contains itself"),
        (int, "a schema is"),
        (pydantic.RootModel[list[int]], 'must be of type "object"'),
        (pydantic.create_model("Hook", run=(Callable, ...)), "Hook: Cannot generate"),
    ],
)
def test_an_unsupported_class_is_refused(kind, message):
    with pytest.raises(PcdError, match=message):
        StructuredSchema(kind)
