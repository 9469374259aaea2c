"""Times a function with pytest-benchmark, and adds the outcome to the table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import pytest

from benchmarks import results
from benchmarks.results import Result, Target
from benchmarks.settings import Model, Settings

Input = TypeVar("Input")
Output = TypeVar("Output")

NO_TARGET = Target()


class _OutOfTime(Exception):
    """Ends a benchmark early, since pytest-benchmark wants its number of rounds in advance."""


@attrs.frozen
class Recorder:
    """The `record` fixture. A workload's first row is the baseline of its other rows' ratios."""

    benchmark: Callable[[], Any]
    """Fetches pytest-benchmark's fixture."""
    settings: Settings
    path: Path

    def time(
        self,
        workload: str,
        contender: str,
        model: Model | None,
        run: Callable[[Input], Output],
        inputs: Sequence[Input],
        *,
        accuracy: Callable[[Input, Output], float] | None = None,
        note: Callable[[list[Output]], str] | str = "",
        target: Target = NO_TARGET,
    ) -> list[Output]:
        """Time `run` once on each input, within `--rounds` and `--seconds`; return its outputs.

        Warm up first: every call counts. pytest-benchmark allows one `time` a test.
        """
        benchmark = self.benchmark()
        benchmark.group = workload
        outputs: list[Output] = []

        def next_input() -> tuple[tuple[Input], dict[str, Any]]:
            if outputs and sum(benchmark.stats.stats.data) > self.settings.seconds:
                raise _OutOfTime
            return (inputs[len(outputs)],), {}

        rounds = min(len(inputs), self.settings.rounds)
        try:
            benchmark.pedantic(lambda x: outputs.append(run(x)), setup=next_input, rounds=rounds)
        except _OutOfTime:
            benchmark.has_error = False
        result = Result(
            workload,
            contender,
            str(model or ""),
            values=tuple(1000 * seconds for seconds in benchmark.stats.stats.data),
            accuracies=tuple(map(accuracy, inputs, outputs)) if accuracy else (),
            target=target,
            note=note if isinstance(note, str) else note(outputs),
        )
        results.append(self.path, result)
        return outputs

    def figure(
        self,
        workload: str,
        contender: str,
        model: Model | None,
        values: Sequence[float],
        unit: str,
        *,
        note: str = "",
        target: Target = NO_TARGET,
    ) -> None:
        """Add a row that was measured some other way. With no values, `note` says why not."""
        result = Result(
            workload, contender, str(model or ""), tuple(values), unit, (), target, note
        )
        results.append(self.path, result)

    def earlier(self, workload: str, contender: str) -> Result:
        """A row that this run has measured. Skips the test if that one was deselected."""
        for result in results.read(self.path):
            if (result.workload, result.contender) == (workload, contender):
                return result
        pytest.skip(f"needs the row of {contender} for {workload}")
