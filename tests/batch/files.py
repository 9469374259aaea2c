"""Small inputs, and ways to read and compare outputs."""

import csv

import pytest

CONFIG = """
[fields.spam]
type = "boolean"
description = "Is this spam?"

[fields.topic]
type = "enum"
choices = ["card", "refund", "other"]
"""


def write_texts(path, count):
    rows = "".join(f"{number:04},Message {number} about my card\n" for number in range(count))
    path.write_text("id,text\n" + rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def assert_same(rows, expected):
    """Equal, up to the rounding that comes of sharing a pass with other rows."""
    for row, other in zip(map(_with_numbers, rows), map(_with_numbers, expected), strict=True):
        assert row == pytest.approx(other, abs=1e-4)


def _with_numbers(row):
    return {
        key: float(cell) if cell and key.endswith("_prob") else cell for key, cell in row.items()
    }
