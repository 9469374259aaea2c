"""The time that a decision spends outside the backend's forward pass."""

import time
from functools import partial
from typing import Any

import pytest

from benchmarks import workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model
from benchmarks.workloads import WARM_UP
from pcd import Engine, StructuredSchema


@pytest.mark.parametrize("name", ["support_triage", "nlupp28"])
def test_python_overhead(
    record: Recorder,
    small_engine: Engine,
    small_model: Model,
    namespace: str,
    monkeypatch: pytest.MonkeyPatch,
    name: str,
) -> None:
    workload = workloads.load(name)
    schema = StructuredSchema(workload.schema)
    decide = partial(small_engine.decide, schema=schema, namespace=namespace)
    decide(WARM_UP)
    forward, passes = small_engine.executor.runner.forward, []

    def timed_forward(*arguments: Any) -> Any:
        start = time.perf_counter()
        outputs = forward(*arguments)
        passes.append(time.perf_counter() - start)
        return outputs

    def overhead(context: str) -> float:
        passes.clear()
        start = time.perf_counter()
        decide(context)
        return 1000 * (time.perf_counter() - start - sum(passes))

    monkeypatch.setattr(small_engine.executor.runner, "forward", timed_forward)
    values = [overhead(context) for context in workload.contexts[:10]]
    title = f"Python overhead, {workload.title}"
    record.figure(title, "pcd", small_model, values, "ms", target=Target(under=1))
