"""One row of the table, and the file that keeps the rows of a run."""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path

import attrs
import cattrs

DEFAULT_PATH = Path(".benchmarks/results.jsonl")


@attrs.frozen
class Target:
    """Bounds on a row's ratio to its baseline (`at_least`, `at_most`) or on its value (`under`)."""

    at_least: float | None = None
    at_most: float | None = None
    under: float | None = None

    def verdict(self, value: float, unit: str, ratio: float | None) -> str:
        """Spell out each bound, and whether it is met."""
        checks = []
        if ratio is not None and self.at_least is not None:
            checks.append((f"≥ {self.at_least:g}×", ratio >= self.at_least))
        if ratio is not None and self.at_most is not None:
            checks.append((f"≤ {self.at_most:g}×", ratio <= self.at_most))
        if self.under is not None:
            checks.append((f"≤ {self.under:g} {unit}", value <= self.under))
        return ", ".join(f"{bound} {'met' if met else 'MISSED'}" for bound, met in checks)


@attrs.frozen
class Result:
    """What one contender did on one workload: a value a round, or none if it refused."""

    workload: str
    contender: str
    model: str
    values: tuple[float, ...]
    unit: str = "ms"
    accuracies: tuple[float, ...] = ()
    target: Target = Target()
    note: str = ""

    @property
    def value(self) -> float:
        return statistics.median(self.values)

    def ratio(self, baseline: "Result") -> float | None:
        """The median ratio over the rounds that both ran, in which both had the same input."""
        if self.unit != baseline.unit:
            return None
        ratios = [ours / base for ours, base in zip(self.values, baseline.values, strict=False)]
        return statistics.median(ratios) if ratios else None


def append(path: Path, result: Result) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(cattrs.unstructure(result)), file=file)


def read(path: Path) -> list[Result]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [cattrs.structure(json.loads(line), Result) for line in lines]


def by_workload(results: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """Group rows by workload and model. The first row of a group is its baseline."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.workload, result.model), []).append(result)
    return groups
