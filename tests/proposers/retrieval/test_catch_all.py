import pytest

from pcd import StructuredSchema
from pcd.proposers.retrieval.catch_all import catch_all


@pytest.mark.parametrize(
    ("description", "choices", "found"),
    [
        ("", ["fruit", "OTHER"], "OTHER"),
        ("", ["fruit", "none_of_the_above"], "none_of_the_above"),
        ("", {"fruit": "Apples", "zz": "Anything else"}, "zz"),
        ("Is it fruit? Use zz if no other kind fits.", ["fruit", "zz", "z", "no"], "zz"),
        ("Say fruit if no other fits, such as nut.", ["fruit", "nut"], None),
        ("Block what destroys data. Otherwise allow it.", ["allow", "block"], None),
        ("How bad is the damage?", ["none", "light", "heavy"], None),
        ("", ["fruit", "other fruit"], None),
        ("", ["other", "unknown"], None),
    ],
)
def test_a_catch_all_is_known_by_its_name_or_a_description(description, choices, found):
    schema = StructuredSchema(
        {"x": {"type": "enum", "description": description, "choices": choices}}
    )
    choice = catch_all(schema.fields["x"])
    assert (choice and choice.value) == found


def test_null_is_a_catch_all():
    schema = StructuredSchema({"x": {"type": "enum", "choices": ["fruit", None]}})
    assert catch_all(schema.fields["x"]).value is None
