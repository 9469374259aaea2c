"""Peak resident memory: against its allowance, over many requests, and as a context grows."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import pytest

from benchmarks import memory, workloads
from benchmarks.memory import MB
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model
from pcd import Engine

T = TypeVar("T")

pytestmark = pytest.mark.skipif(not memory.STATUS.exists(), reason="reads Linux's /proc")

ONE_FIELD = {"urgent": {"type": "boolean", "description": "Is this urgent?"}}


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def test_peak(record: Recorder, engine: Engine, model: Model) -> None:
    # The samples overflow this budget, so the peak includes a full cache.
    budget = 512 * engine.model.slot_bytes
    weights = sum(file.stat().st_size for file in engine.model.folder.glob("*.safetensors")) / MB
    runtime = in_new_process(memory.bare_runtime, model)
    fraud = workloads.load("fraud")
    loading, *_, deciding = in_new_process(
        memory.peaks, model, budget, fraud.schema, fraud.contexts
    )
    allowance = 1.15 * weights + budget / MB + runtime
    note = f"1.15 × {weights:,.0f} weights + {budget / MB:,.0f} cache + {runtime:,.0f} runtime"
    record.figure("peak memory", "allowance", model, [allowance], "MB", note=note)
    for contender, peak in ("loading", loading), ("deciding", deciding):
        record.figure("peak memory", contender, model, [peak], "MB", target=Target(at_most=1))


def test_many_requests(
    record: Recorder, small_engine: Engine, small_model: Model, small_tokenizer: Any
) -> None:
    # The cache is full well before the first reading.
    budget = 1024 * small_engine.model.slot_bytes
    contexts = [workloads.prose(small_tokenizer, 8 + seed % 16, seed) for seed in range(2000)]
    peaks = in_new_process(memory.peaks, small_model, budget, ONE_FIELD, contexts)
    for count, target in (200, Target()), (1000, Target()), (2000, Target(at_most=1.02)):
        contender = f"{count:,} requests"
        record.figure(
            "memory over time", contender, small_model, [peaks[count]], "MB", target=target
        )


def test_long_contexts(record: Recorder, small_model: Model, small_tokenizer: Any) -> None:
    for length, target in (700, Target()), (7000, Target(at_most=10)):
        contexts = [workloads.WARM_UP, workloads.prose(small_tokenizer, length, seed=0)]
        _, before, after = in_new_process(memory.peaks, small_model, 0, ONE_FIELD, contexts)
        contender = f"{length:,} tokens"
        record.figure(
            "memory for a context", contender, small_model, [after - before], "MB", target=target
        )
