"""Fits on each set's train.jsonl and measures on its test.jsonl, beside MiniLM with a linear model.

Run `python -m benchmarks.fitted_accuracy DATA [SET ...]`. It prints one table row a set.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, KFold

from pcd import Engine
from pcd.evaluation import Report
from pcd.models.embedder import Embedder

SETS = ("banking77", "clinc150", "nlupp", "xsid", "sst5", "sms_spam", "ag_news", "boolq")
BY_F1 = ("sms_spam", "nlupp", "nlupp28")
ERROR = 0.05
HEADER = (
    *("Set", "Test rows", "Fitted", "ECE", "MiniLM", "Answered at 5%", "Error among those"),
    *("Method", "Fit, CPU s"),
)

Rows = list[dict[str, Any]]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def baseline(train: Rows, test: Rows, by_f1: bool) -> float:
    """Logistic regression on the embeddings, with its strength chosen by cross-validation."""
    embedder = Embedder()
    known, unknown = (embedder.embed([row["context"] for row in rows]) for rows in (train, test))
    scores = []
    for name in train[0]["labels"]:
        labels, truth = ([row["labels"][name] for row in rows] for rows in (train, test))
        search = GridSearchCV(
            LogisticRegression(class_weight="balanced", max_iter=1000),
            {"C": [1, 10, 100]},
            cv=KFold(5, shuffle=True, random_state=0),
        )
        answers = search.fit(known, labels).predict(unknown)
        scores.append((f1_score if by_f1 else accuracy_score)(truth, answers))
    return float(np.mean(scores))


def selection(report: Report) -> tuple[str, str]:
    """The share answered, and the error among the answers, over all fields."""
    values = [value for field in report.fields.values() for value in field.values]
    labelled, given, wrong = np.sum([(v.labelled, v.given, v.wrong) for v in values], axis=0)
    return f"{given / labelled:.2f}", f"{wrong / given:.3f} ({wrong} of {given})" if given else "–"


def measure(engine: Engine, folder: Path, rows: int, keep: Path | None) -> tuple[str, ...]:
    train, test = read(folder / "train.jsonl"), read(folder / "test.jsonl")
    test = random.Random(0).sample(test, min(rows, len(test)))
    started = time.process_time()
    fitted = engine.fit(train, json.loads((folder / "schema.json").read_bytes()))
    seconds = time.process_time() - started
    report = engine.evaluate(test, fitted.guarantee(ERROR))
    if keep:
        fitted.save(keep / f"{folder.name}.fit")
        (keep / f"{folder.name}.html").write_text(report.to_html(), encoding="utf-8")
    by_f1 = folder.name in BY_F1
    return (
        folder.name + " (F1)" * by_f1,
        str(len(test)),
        f"{report.mean.f1 if by_f1 else report.mean.accuracy:.3f}",
        f"{report.mean.ece:.3f}",
        f"{baseline(train, test, by_f1):.3f}",
        *selection(report),
        "; ".join(sorted({field.method for field in fitted.model.fields.values()})),
        f"{seconds:.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of sets")
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--model")
    parser.add_argument("--rows", type=int, default=400, help="a seeded sample of the test rows")
    parser.add_argument("--keep", type=Path, help="a folder for the fitted files and the reports")
    args = parser.parse_args()
    with Engine.load(args.model) as engine:
        print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
        for name in args.sets:
            cells = measure(engine, args.data / name, args.rows, args.keep)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
