import re

import pytest

from pcd import StructuredSchema
from pcd.errors import SchemaError
from pcd.schema import as_schema
from pcd.schema.field import MAX_CHOICES
from pcd.schema.structured import MAX_FIELDS

BOOLEAN = {"type": "boolean"}


def enum(**keys):
    return {"risk": {"type": "enum", "choices": ["LOW", "HIGH"], **keys}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({}, "the schema is empty"),
        (["risk"], "a schema is a table of fields"),
        ({"": BOOLEAN}, "name must be a string that is not empty"),
        ({"risk": "enum"}, 'fields.risk: expected a table, got "enum"'),
        ({"risk": {}}, "fields.risk.type: is missing"),
        ({"risk": {"type": "bolean"}}, 'risk.type: unknown value "bolean"; did you mean "boolean"'),
        (enum(choises=[]), 'unknown key "choises" in [fields.risk]; did you mean "choices"?'),
        (enum(choices=["LOW", "LOW"]), 'fields.risk.choices: "LOW" appears twice'),
        (enum(choices=[1, "1"]), 'fields.risk.choices: "1" appears twice'),
        (enum(choices=[]), "fields.risk.choices: is empty"),
        (enum(choices=["LOW", " "]), "fields.risk.choices: one is empty"),
        (enum(choices="LOW, HIGH"), "fields.risk.choices: expected a list or a table"),
        (enum(choices=[["LOW"]]), "fields.risk.choices.0.value: expected a string"),
        (enum(choices=[float("nan")]), "fields.risk.choices.0.value: expected a string"),
        (enum(levels=["a"]), "fields.risk.levels: is not for the type enum"),
        (enum(description=3), "fields.risk.description: expected a string, got 3"),
        (enum(temperature=0), "fields.risk.temperature: must be at least 0.001"),
        (enum(min_prob=80), "fields.risk.min_prob: must be from 0 to 1, not 80"),
        (enum(min_prob={"low": 0.5}), 'min_prob: "low" is no choice; did you mean "LOW"?'),
        ({"mood": {"type": "score"}}, "fields.mood.levels: is empty"),
        ({"ok": BOOLEAN | {"choices": ["yes"]}}, "a boolean can describe true and false"),
        ({"a": BOOLEAN, "a.b": BOOLEAN}, 'fields.a.b: its place in the output is taken by "a"'),
        (enum(choices=list(range(MAX_CHOICES + 1))), "the limit is 100,000"),
        ({f"f{n}": BOOLEAN for n in range(MAX_FIELDS + 1)}, "the limit is 10,000"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_bad_schema_is_refused_with_its_place_and_cause(schema, message):
    with pytest.raises(SchemaError, match=re.escape(message)):
        StructuredSchema(schema)


def test_choices_may_be_values_descriptions_or_tables():
    forms = [
        {"LOW": "safe"},
        {"LOW": {"description": "safe"}},
        [{"value": "LOW", "description": "safe"}],
    ]
    (choices,) = {StructuredSchema(enum(choices=form)).fields["risk"].options for form in forms}
    assert [(choice.value, choice.description) for choice in choices] == [("LOW", "safe")]


def test_equal_dictionaries_are_compiled_once_and_a_changed_one_anew():
    source = enum()
    first = as_schema(source)
    assert as_schema(enum()) is first
    source["risk"]["choices"].append("EXTREME")
    assert len(as_schema(source).fields["risk"].options) == 3
    assert len(first.fields["risk"].options) == 2
