import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from pcd.batch import label_file
from pcd.testing import ScriptedEngine
from tests.batch.files import read_csv

SPAM = {"spam": {"type": "boolean"}}
ADDED = {"spam": True, "spam_prob": 0.75, "abstained": None, "error": None}


@pytest.fixture
def label(tmp_path):
    def run(source, target, content=None, fields=SPAM, script=None):
        if content is not None:
            (tmp_path / source).write_bytes(content.encode())
        engine = ScriptedEngine(script or {"spam": {True: 0.75}}, fields=fields)
        label_file(engine, tmp_path / source, tmp_path / target)
        return tmp_path / target

    return run


def read_any(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_bytes().splitlines()))
    return read_csv(path)


@pytest.mark.parametrize("target", ["out.csv", "out.tsv", "out.jsonl", "out.parquet"])
def test_every_cell_of_a_csv_file_comes_out_as_it_went_in(label, target):
    cells = [
        "007",
        "12345678901234567890123",
        "01/02/03",
        "1.50",
        "NA",
        " x ",
        "=A1",
        "",
        "a\r\n\tb",
    ]
    content = "text,cell\n" + "".join(f'hi,"{cell}"\n' for cell in cells)
    assert [row["cell"] for row in read_any(label("in.csv", target, content))] == cells


def test_blank_and_repeated_column_names_are_kept(label):
    output = label("in.csv", "out.csv", ",text,x,x\n0,hi,a,b\n")
    assert output.read_text().splitlines() == [
        ",text,x,x,spam,spam_prob,abstained,error",
        "0,hi,a,b,true,0.75,,",
    ]


def test_json_lines_keep_their_digits_their_nesting_and_their_missing_keys(label):
    first = '{"text": "é", "id": 12345678901234567890123, "price": 1.10, "odd": ["\\ud800", null]'
    lines = label("in.jsonl", "out.jsonl", first + '}\n{"text": "b"}').read_bytes().splitlines()
    assert lines[0].decode().startswith(first)
    assert json.loads(lines[1]) == {"text": "b", **ADDED}


@pytest.mark.parametrize("target", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("number", ["0.0000001", "1e5", "2.50e-3"])
def test_a_json_number_keeps_its_spelling(label, target, number):
    output = label("in.jsonl", target, f'{{"text": "a", "n": {number}, "deep": [{number}]}}')
    assert output.read_text().count(number) == 2


@pytest.mark.parametrize(
    ("column", "spelt"),
    [
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([Decimal(0)], pa.decimal128(18, 8)), "0.00000000"),
        (pa.array([3_000_000], pa.date32()), "10183-09-21"),
    ],
)
def test_a_parquet_cell_is_written_as_a_database_shows_it(label, tmp_path, column, spelt):
    pq.write_table(pa.table({"text": ["a"], "cell": column}), tmp_path / "in.parquet")
    assert read_csv(label("in.parquet", "out.csv"))[0]["cell"] == spelt


def test_a_row_whose_text_has_two_keys_spoils_no_other(label):
    content = '{"text": "a"}\n{"Text": "b", "TEXT": "c"}'
    good, bad = read_any(label("in.jsonl", "out.jsonl", content))
    assert good["spam"] is True
    assert 'line 2: 2 columns are named "text"' in bad["error"]


def test_parquet_keeps_every_type_across_row_groups(label, tmp_path):
    rows = 3000
    table = pa.table(
        {
            "text": pa.array(["a", "b", None] * (rows // 3)).dictionary_encode(),
            "at": pa.array(range(rows), pa.timestamp("ns", "UTC")),
            "price": [Decimal("1.10")] * rows,
            "nested": [{"blob": b"\xff", "tags": ["x"]}] * rows,
        }
    )
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=1700)
    output = pq.read_table(label("in.parquet", "out.parquet"))
    assert output.select(table.column_names).equals(pq.read_table(tmp_path / "in.parquet"))
    assert output["spam"].to_pylist() == [True, True, None] * (rows // 3)


def test_a_column_goes_to_parquet_as_text_if_no_other_type_holds_it_exactly(label):
    content = (
        '{"text": "a", "count": 1, "share": 1, "mixed": 1, "long": 12345678901234567890123}\n'
        '{"text": "b", "share": 0.1, "mixed": "x"}'
    )
    columns = pq.read_table(label("in.jsonl", "out.parquet", content)).to_pydict()
    assert (columns["count"], columns["share"]) == ([1, None], [1.0, 0.1])
    assert (columns["mixed"], columns["long"]) == (["1", "x"], ["12345678901234567890123", None])


def test_a_workbook_keeps_its_dates(label, tmp_path):
    book = Workbook()
    book.active.append(["text", "on"])
    book.active.append(["a", date(2024, 3, 1)])
    book.save(tmp_path / "in.xlsx")
    assert read_any(label("in.xlsx", "out.csv"))[0]["on"] == "2024-03-01"
    assert read_any(label("in.xlsx", "out.parquet"))[0]["on"] == date(2024, 3, 1)


@pytest.mark.parametrize("target", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_table_with_no_rows_gives_an_output_with_none(label, target):
    assert read_any(label("in.csv", target, "id,text\n")) == []


def test_no_column_is_overwritten(label):
    [row] = read_any(label("in.csv", "out.jsonl", "text,Spam,pcd_spam_prob,error\na,b,c,d\n"))
    assert list(row.items())[1:] == [
        *{"Spam": "b", "pcd_spam_prob": "c", "error": "d"}.items(),
        *{"pcd2_spam": True, "pcd2_spam_prob": 0.75, "abstained": None, "pcd_error": None}.items(),
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"])
def test_no_cell_that_we_add_is_a_formula(label, formula):
    fields = {"=note": {"type": "string"}, "change": {"type": "number"}}
    script = {"=note": formula, "change": -2.5}
    [row] = read_csv(label("in.csv", "out.csv", "text\na\n", fields, script))
    assert (row["'=note"], row["change"]) == (f"'{formula}", "-2.5")


@pytest.mark.parametrize("target", ["out.jsonl", "out.parquet"])
def test_values_keep_their_types(label, target):
    fields = {
        "stars": {"type": "score", "levels": [1, 2]},
        "tags": {"type": "multi", "choices": ["a", "b"]},
        "names": {"type": "array"},
        "count": {"type": "integer"},
        "price": {"type": "number"},
        "note": {"type": "string"},
    }
    script = {"stars": 2, "tags": ["b"], "names": ["x"], "count": 3, "price": 1.5, "note": "=1"}
    [row] = read_any(label("in.csv", target, "text\na\n", fields, script))
    assert repr({name: row[name] for name in fields}) == repr(script)


def test_an_integer_past_64_bits_is_its_row_s_error(label):
    fields = {"count": {"type": "integer"}}
    output = label(
        "in.csv", "out.parquet", "text\n3\n30\n", fields, lambda n: {"count": 10 ** int(n)}
    )
    small, large = read_any(output)
    assert (small["count"], large["count"]) == (1000, None)
    assert f"{10**30} is too large" in large["error"]


def test_an_abstention_is_told_from_an_answer_and_from_a_field_that_does_not_apply(label):
    fields = {
        "spam": {"type": "boolean"},
        "sure": {"type": "boolean", "min_prob": 0.9, "fallback": "ask"},
        "polite": {"type": "boolean", "depends_on": {"spam": False}},
    }
    script = {name: {True: 0.75} for name in fields}
    [row] = read_any(label("in.csv", "out.parquet", "text\na\n", fields, script))
    assert (row["sure"], row["sure_prob"], row["abstained"]) == ("ask", 0.75, "sure")
    assert (row["polite"], row["polite_prob"]) == (None, None)
