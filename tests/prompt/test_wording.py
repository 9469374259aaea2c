import pytest

from pcd import StructuredSchema
from pcd.prompt.wording import option_list, spoken, yes_no_question
from pcd.schema.field import Choice


@pytest.mark.parametrize(
    ("name", "description", "asked"),
    [
        ("x", "is it late?", "Is it late?"),
        ("x", "The parcel is late.", "The parcel is late?"),
        ("x", "Whether it is late", "Whether it is late?"),
        ("x", "Is it late? Count weekends.", "Is it late? Count weekends. Yes or no?"),
        ("x", "迟到了吗？", "迟到了吗？"),
        ("isLate", "", "Is late?"),
        ("_", "", "_?"),
    ],
)
def test_any_description_or_name_becomes_a_yes_or_no_question(name, description, asked):
    schema = StructuredSchema({name: {"type": "boolean", "description": description}})
    assert yes_no_question(schema.fields[name]) == asked


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (["late_fee", "PlayMusic", "REFUND"], ["late fee", "play music", "refund"]),
        (["US", "iPhone", "/tmp", "_id", "a_b c"], ["US", "iPhone", "/tmp", "_id", "a_b c"]),
        (["late_fee", "late fee"], ["late_fee", "late fee"]),
    ],
)
def test_identifiers_are_said_as_words_unless_that_confuses_two(values, said):
    assert spoken([Choice(value) for value in values]) == said


def test_a_label_is_said_as_it_is_written():
    assert spoken([Choice("a_b"), Choice(1, label="Keep_Me")]) == ["a b", "Keep_Me"]


def test_options_that_hold_the_separator_or_a_description_get_a_line_each():
    assert option_list([("a", None), ("b", None)]) == "Options: a; b"
    assert option_list([("a; b", None), ("c", "one\ntwo")]) == "Options:\na; b\nc (one two)"
