import json

import pytest

from pcd import PcdError, StructuredSchema
from pcd.batch import label_file
from pcd.tables.labelled import read_label, read_labelled
from pcd.tables.options import ReadOptions
from pcd.tables.reading import read_table
from pcd.testing import ScriptedEngine

FIELDS = {
    "spam": {"type": "boolean"},
    "topic": {"type": "enum", "choices": ["card_lost", "0901", "us", "US", "=x"]},
    "stars": {"type": "score", "levels": [1, 2, 3]},
}
SCHEMA = StructuredSchema(FIELDS)


@pytest.fixture
def read(tmp_path):
    def rows(content, name="in.csv", schema=SCHEMA, **columns):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return read_labelled(tmp_path / name, schema, label_columns=columns)

    return rows


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        *(("spam", typed, True) for typed in ("TRUE", " yes ", "Y", "1", 1, "1.0", True)),
        *(("spam", typed, False) for typed in ("False", "NO", "0", 0, False)),
        ("spam", "maybe", "maybe"),
        ("topic", "Card lost ", "card_lost"),
        ("topic", 901, "0901"),
        ("topic", "US", "US"),
        ("topic", "Us", "Us"),
        ("topic", "'=x", "=x"),
        ("stars", "2.0", 2),
    ],
)
def test_a_label_becomes_the_one_choice_that_it_can_mean(field, typed, meant):
    assert repr(read_label(typed, SCHEMA.fields[field])) == repr(meant)


@pytest.mark.parametrize(
    ("kind", "typed", "meant"),
    [
        ("integer", " 042", 42),
        ("integer", "many", "many"),
        ("number", "1.50", 1.5),
        ("string", 12345, "12345"),
        ("array", '["a", "b"]', ["a", "b"]),
        *(("multi", typed, ["red", "blue"]) for typed in ('["red","Blue"]', "Red; blue,")),
        ("multi", "Black, white", ["black, white"]),
        ("multi", "[]", []),
        ("multi", "red, pink", ["red", "pink"]),
    ],
)
def test_a_label_that_is_no_single_choice_takes_its_field_s_type(kind, typed, meant):
    choices = {"choices": ["red", "blue", "black, white"]} if kind == "multi" else {}
    field = StructuredSchema({"it": {"type": kind, **choices}}).fields["it"]
    assert repr(read_label(typed, field)) == repr(meant)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet"])
def test_a_value_copied_from_an_output_is_the_same_value_as_a_label(tmp_path, name):
    fields = {
        "tags": {"type": "multi", "choices": ["a", "b"]},
        "names": {"type": "array"},
        "count": {"type": "integer"},
        "price": {"type": "number"},
    }
    script = {"tags": ["a", "b"], "names": ["x, y"], "count": -3, "price": 1.5}
    engine = ScriptedEngine(script, fields=fields)
    (tmp_path / "in.csv").write_text("text\na\n")
    label_file(engine, tmp_path / "in.csv", tmp_path / name)
    [row] = read_table(tmp_path / name, ReadOptions()).rows()
    labels = {key: read_label(row.cells[key], field) for key, field in engine.schema.fields.items()}
    assert labels == script


def test_columns_named_like_fields_are_labels_and_a_blank_is_none(read):
    assert read("Text,SPAM,topic\na,yes,\nb,,\nc,no,us\n") == [
        {"line": 2, "context": "a", "labels": {"spam": True}},
        {"line": 4, "context": "c", "labels": {"spam": False, "topic": "us"}},
    ]


def test_a_row_may_bring_a_labels_object_and_a_schema_of_its_own(read):
    own = {"tool": {"type": "enum", "choices": ["Find", "Send"], "min_prob": 0.5}}
    line = json.dumps({"context": "a", "labels": {"tool": "send"}, "schema": own})
    expected = {"line": 1, "context": "a", "labels": {"tool": "Send"}, "schema": own}
    assert read(line, "in.jsonl", schema=None) == [expected]


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("text,other\na,b\n", {}, "no column is named like a field"),
        ("text,spam\na,\n", {}, "no row has a label"),
        ("text,junk\na,1\n", {"spm": "junk"}, 'did you mean "spam"'),
        ("text,junk\na,1\n", {"spam": "jnk"}, 'did you mean "junk"'),
        ("text,spam\n,1\na,1\nb,1,2\n", {}, "line 2: the text is empty; line 4: .* more cells"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(read, content, columns, cause):
    with pytest.raises(PcdError, match=cause):
        read(content, **columns)


def test_only_the_corrections_in_an_output_are_labels(tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("text,checked\na,\nb,no\n")
    engine = ScriptedEngine({"spam": True, "topic": "us", "stars": 1}, fields=FIELDS)
    label_file(engine, source, output)
    for columns in {}, {"spam": "spam"}:
        with pytest.raises(PcdError, match="holds predictions"):
            read_labelled(output, SCHEMA, label_columns=columns)
    rows = read_labelled(output, SCHEMA, label_columns={"spam": "checked"})
    assert rows == [{"line": 3, "context": "b", "labels": {"spam": False}}]


@pytest.mark.parametrize("name", ["nlupp", "sst5", "tariff", "xsid"])
def test_the_public_sets_are_read_unchanged(shared_data, name):
    path = shared_data / name / "test.jsonl"
    schema = StructuredSchema(json.loads(path.with_name("schema.json").read_bytes()))
    for row, line in zip(read_labelled(path, schema), path.read_bytes().splitlines(), strict=True):
        expected = json.loads(line)
        assert (row["context"], row["labels"]) == (expected["context"], expected["labels"])
