"""The one table of ratios, in Markdown. `python -m benchmarks.table [RESULTS]` prints it again."""

import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks import results
from benchmarks.results import Result

HEADER = (
    "Workload",
    "Model",
    "Contender",
    "Median",
    "Rounds",
    "Ratio",
    "Target",
    "Accuracy",
    "Note",
)


def render(rows: Iterable[Result]) -> str:
    cells: list[Sequence[str]] = [HEADER]
    for (workload, model), (baseline, *others) in results.by_workload(rows).items():
        cells.append((workload, model, *_cells(baseline, baseline)))
        cells += [("", "", *_cells(row, baseline)) for row in others]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _cells(row: Result, baseline: Result) -> Iterator[str]:
    ratio = None if row is baseline else row.ratio(baseline)
    yield row.contender
    yield f"{number(row.value)} {row.unit}" if row.values else "–"
    yield str(len(row.values) or "")
    yield "" if ratio is None else f"{number(ratio)}×"
    yield row.target.verdict(row.value, row.unit, ratio) if row.values else ""
    yield _accuracy(row, baseline)
    yield row.note


def _accuracy(row: Result, baseline: Result) -> str:
    """The row's accuracy and, in brackets, the baseline's, both on the rounds that both ran."""
    pairs = list(zip(row.accuracies, baseline.accuracies, strict=False))
    if row is baseline or not pairs:
        return f"{statistics.mean(row.accuracies):.2f}" if row.accuracies else ""
    ours, base = map(statistics.mean, zip(*pairs, strict=True))
    return f"{ours:.2f} ({base:.2f})"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


if __name__ == "__main__":
    print(render(results.read(Path(sys.argv[1]) if sys.argv[1:] else results.DEFAULT_PATH)))
