"""Measures the answers without labels on each set's test.jsonl, beside two baselines.

Run `python -m benchmarks.accuracy DATA [SET[:ROWS] ...]`. It prints one table row a set.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from sklearn.metrics import accuracy_score, f1_score

from benchmarks.rivals.original import Original
from benchmarks.settings import Model
from benchmarks.workloads import Question
from pcd import Engine, StructuredSchema
from pcd.evaluation import evaluate
from pcd.models.embedder import Embedder
from pcd.prompt.context import as_context
from pcd.proposers.retrieval.similarity import ChoiceIndex

SETS = (
    *("banking77", "clinc150", "tariff", "bfcl_tools", "ag_news"),
    *("sst5", "xsid", "boolq", "sms_spam", "nlupp", "begin"),
)
BY_F1 = ("sms_spam", "nlupp", "nlupp28")

Row = dict[str, Any]


def sample(folder: Path, size: int | None) -> list[Row]:
    """Seeded rows, each with its schema. A smaller sample is the start of a larger one."""
    rows = [json.loads(line) for line in (folder / "test.jsonl").read_bytes().splitlines()]
    random.Random(0).shuffle(rows)
    shared = folder / "schema.json"
    schema = json.loads(shared.read_bytes()) if shared.exists() else None
    return [{"schema": schema} | row for row in rows[:size]]


def figure(name: str, rows: list[Row], answers: Iterable[Mapping[str, Any]]) -> str:
    metric, given = f1_score if name in BY_F1 else accuracy_score, list(answers)
    by_field = (
        metric([row["labels"][field] for row in rows], [answer[field] for answer in given])
        for field in rows[0]["labels"]
    )
    return f"{fmean(by_field):.3f}"


def by_engine(engine: Engine) -> Callable[[str, list[Row]], list[str]]:
    def cells(name: str, rows: list[Row]) -> list[str]:
        report = evaluate(engine, rows)
        first, *others = report.fields.values()
        own = first.f1 if name in BY_F1 else first.accuracy
        commonest = "–" if name in BY_F1 else f"{first.majority.value:.3f}"
        return [
            f"{report.mean.f1:.3f}" if others else str(own),
            f"{report.mean.ece:.3f}",
            commonest,
        ]

    return cells


def by_embedder(embedder: Embedder) -> Callable[[str, list[Row]], list[str]]:
    """The choice whose text is closest to the context."""
    indexes: dict[str, ChoiceIndex] = {}

    def answer(row: Row) -> dict[str, Any]:
        [name], key = row["labels"], json.dumps(row["schema"])
        if key not in indexes:
            indexes[key] = ChoiceIndex(StructuredSchema(row["schema"]).fields[name], embedder)
        closest = indexes[key].similarities(as_context(row["context"])).argmax()
        return {name: indexes[key].choices[closest].value}

    def cells(name: str, rows: list[Row]) -> list[str]:
        booleans = any(field["type"] == "boolean" for field in rows[0]["schema"].values())
        return ["–" if booleans else figure(name, rows, map(answer, rows))]

    return cells


def by_original(original: Original) -> Callable[[str, list[Row]], list[str]]:
    def answer(row: Row) -> Mapping[str, Any]:
        questions = [Question.of(*field) for field in row["schema"].items()]
        return original.prepare(questions)(row["context"])

    return lambda name, rows: [figure(name, rows, map(answer, rows))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET[:ROWS]")
    parser.add_argument("--model")
    parser.add_argument("--original", action="store_true", help="measure its readout, not pcd")
    args = parser.parse_args()
    if args.original:
        with Engine.load(args.model, calibration="off", prepack=False) as engine:
            header, columns = ["Original"], [by_original(Original(Model.of(engine)))]
    else:
        header = ["pcd (95% interval)", "ECE", "Commonest label", "MiniLM"]
        columns = [by_engine(Engine.load(args.model)), by_embedder(Embedder())]
    print("| Set | Rows |", " | ".join(header), "|")
    print("|---" * (len(header) + 2) + "|")
    for name, _, size in (given.partition(":") for given in args.sets):
        rows = sample(args.data / name, int(size) if size else None)
        cells = [cell for column in columns for cell in column(name, rows)]
        print(f"| {name} | {len(rows)} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
