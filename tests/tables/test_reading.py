import csv
import json
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from pcd import PcdError
from pcd.tables.jsonl import read_jsonl
from pcd.tables.options import ReadOptions, TextSource
from pcd.tables.reading import read_table

CLEAN = 'id,text,amount\n007,"Lost, or stolen",1.50\n008,"Café\nau lait",2\n'
TEXTS = ["Lost, or stolen", "Café\nau lait"]


@pytest.fixture
def read(tmp_path):
    def rows(content, name="in.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_table(path, ReadOptions(**options)).rows())

    return rows


def texts(rows):
    return [TextSource().context(row) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").replace("é\r", "é\n"),
        CLEAN.rstrip(),
        CLEAN + "\n,,\n  \n",
        "Tickets, March\n\n" + CLEAN,
        CLEAN.replace("text", " TEXT "),
        'id;text;amount\n007;Lost, or stolen;1,50\n008;"Café\nau lait";2\n',
        'sep=;\nid;text;amount\n007;Lost, or stolen;1,50\n008;"Café\nau lait";2\n',
        'id,text,amount,\n007,"Lost, or stolen",1.50,\n008,"Café\nau lait",2\n',
        'text\nLost, or stolen\n"Café\nau lait"\n',
    ],
)
def test_a_csv_file_gives_the_same_texts_however_it_was_saved(read, content):
    assert texts(read(content)) == TEXTS


def test_a_row_knows_the_line_on_which_it_starts(read):
    assert [row.line for row in read("Title\n\n" + CLEAN + "\n009,x,3\n")] == [4, 5, 8]


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1), st.sampled_from(",;"))
def test_any_cell_survives_a_csv_file(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("cells") / "in.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["id", "text"], *enumerate(cells)])
    assert [row.cells["text"] for row in read_table(path, ReadOptions()).rows()] == cells


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'2,"never closed', "closing quote"),
        (b"2,one,too many", 'left over: ["too many"]'),
        (b"2", "1 of the header's 2 cells"),
        (b"2,caf\xe9", "--encoding"),
    ],
)
def test_a_malformed_csv_row_spoils_no_other(read, line, cause):
    rows = read(b"id,text\n1,a\n" + line + b'\n3,b\n4,"c, d"\n')
    assert [row.cells["id"] for row in rows] == ["1", "2", "3", "4"]
    assert cause in rows.pop(1).error
    assert texts(rows) == ["a", "b", "c, d"]


def test_stray_quotes_in_a_tsv_file_join_no_rows(read):
    rows = read('id\ttext\n1\t"Hi\n2\tbye"\n3\t"So" she said\n4\t"two\nlines"\n', "in.tsv")
    assert texts(rows) == ['"Hi', 'bye"', '"So" she said', "two\nlines"]


def test_each_line_of_a_one_column_file_is_a_text(read):
    lines = ["a, b", "c; d", "e\tf", '"So" she said']
    assert texts(read("\n".join(["text", *lines]))) == lines


def test_a_row_that_says_text_is_not_taken_for_the_header(read):
    content = "id,channel\n1,mail\n2,text\n3,call\n"
    with pytest.raises(PcdError, match="line 1 may be the header"):
        read(content)
    assert texts(read(content, header_line=3)) == ["call"]


def test_a_title_that_says_text_is_not_taken_for_the_header(read):
    content = "Text\nid,text\n1,a\n"
    with pytest.raises(PcdError, match="line 2 may be the header"):
        read(content)
    assert texts(read(content, header_line=2)) == ["a"]
    assert texts(read(content, header_line=1)) == ["id,text", "1,a"]


def test_utf_8_under_any_name_may_have_a_byte_order_mark(read):
    assert texts(read("\ufefftext,id\na,1\n", encoding="UTF8")) == ["a"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"encoding": "western"}, "unknown encoding"),
        ({"separator": ";;"}, "one character"),
        ({"header_line": 0}, "counts from 1"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused(option, cause):
    with pytest.raises(PcdError, match=cause):
        ReadOptions(**option)


def test_another_encoding_is_named_as_the_cause_and_can_be_given(read):
    with pytest.raises(PcdError, match="--encoding"):
        read(CLEAN.encode("utf-16"))
    assert texts(read(CLEAN.encode("utf-16"), encoding="utf-16")) == TEXTS


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (None, "in.csv", "no such file"),
        ("", "in.csv", "is empty"),
        ("", "in.jsonl", "is empty"),
        (CLEAN, "in.xls", "ends in one of"),
        (CLEAN, "in.xlsx", "cannot be read"),
        (CLEAN, "in.parquet", "cannot be read"),
        ("id,body\n1,a\n", "in.csv", '--text-column one of "id", "body"'),
        ("text,text\na,b\n", "in.csv", '2 columns are named "text"'),
        ('[{"text": "a"}]', "in.jsonl", "one JSON object a line, but this is a list"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_by_name(read, content, name, cause):
    with pytest.raises(PcdError, match=f"{name}: .*{cause}"):
        read(content, name)


def test_json_lines_may_differ_in_their_keys_and_a_bad_one_spoils_no_other(read):
    lines = b'\xef\xbb\xbf{"text": "a"}\r\n\r\n{"text": \n{"id": 1, "text": "\xe9"}\n{"Text": "b"}'
    first, cut, undecoded, last = read(lines, "in.jsonl")
    assert texts([first, last]) == ["a", "b"]
    assert (cut.line, "not valid JSON" in cut.error) == (3, True)
    assert (undecoded.cells["id"], "--encoding" in undecoded.error) == (1, True)


def test_data_and_chat_messages_reach_the_engine_as_they_are(read):
    contexts = [{"amount": 1.5}, [{"role": "user", "content": "Hi"}]]
    lines = "\n".join(json.dumps({"context": context}) for context in contexts)
    assert texts(read(lines, "in.jsonl")) == contexts


def test_a_template_combines_columns_and_leaves_their_text_alone(read):
    text = TextSource(template="{{{Sub: ject}}} {body}")
    rows = read("sub: ject,body,id\n{body},b,1\n,,2\n", text=text)
    assert text.context(rows[0]) == "{{body}} b"
    with pytest.raises(PcdError, match="empty"):
        text.context(rows[1])
    with pytest.raises(PcdError, match='did you mean "body"'):
        read(None, text=TextSource(template="{bdy}"))


def test_parquet_keeps_nanoseconds(read, tmp_path):
    table = pa.table({"text": ["a"], "at": pa.array([1], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "in.parquet")
    assert read(None, "in.parquet")[0].cells["at"] == "1970-01-01 00:00:00.000000001"


def test_a_workbook_is_read_as_its_author_sees_it(read, tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tickets")
    noon = datetime(2024, 3, 1, 12)
    for row in (
        ["March"],
        [],
        ["Zip", "Text", "On"],
        [501, "a", noon.date()],
        [],
        [1, "b", noon, "!"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    book.save(tmp_path / "in.xlsx")
    assert [(row.line, *row.cells.values()) for row in read(None, "in.xlsx")] == [
        (4, "00501", "a", date(2024, 3, 1), None),
        (6, 1, "b", noon, "!"),
    ]


def test_a_workbook_with_two_tables_needs_a_choice(read, tmp_path):
    book = Workbook()
    for name in "AB":
        sheet = book.create_sheet(name)
        sheet["A1"], sheet["A2"] = "text", name
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(PcdError, match="give --sheet"):
        read(None, "in.xlsx")
    assert texts(read(None, "in.xlsx", sheet="B")) == ["B"]


def test_a_malformed_json_line_is_kept_whole_in_its_error(tmp_path):
    broken = '{"text": "' + "word " * 100 + "end"
    (file := tmp_path / "in.jsonl").write_text(f'{{"text": "a"}}\n{broken}\n')
    assert list(read_jsonl(file, ReadOptions()).rows())[1].error.endswith(broken)
