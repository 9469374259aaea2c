"""Times pcd's own decisions, and says what they cost in tokens."""

import statistics
from collections.abc import Sequence
from functools import partial

from benchmarks.recorder import NO_TARGET, Recorder
from benchmarks.results import Target
from benchmarks.settings import Model
from benchmarks.workloads import WARM_UP, Row
from pcd import Decision, Engine, StructuredSchema


def time(
    record: Recorder,
    workload: str,
    contender: str,
    engine: Engine,
    schema: StructuredSchema,
    rows: Sequence[Row],
    target: Target = NO_TARGET,
) -> list[Decision]:
    """One decision a round. The schema's prompt is cached beforehand, and no row is."""
    decide = partial(engine.decide, schema=schema, namespace=f"{workload}: {contender}")
    decide(WARM_UP)
    return record.time(
        workload,
        contender,
        Model.of(engine),
        lambda row: decide(row.context),
        rows,
        accuracy=_accuracy if rows[0].labels else None,
        note=cost,
        target=target,
    )


def _accuracy(row: Row, decision: Decision) -> float:
    return row.accuracy({name: decision[name].best for name in decision})


def cost(decisions: Sequence[Decision]) -> str:
    tokens = statistics.median(decision.stats.tokens_computed for decision in decisions)
    passes = max(decision.stats.forward_passes for decision in decisions)
    return f"{tokens:,.0f} tokens, {passes} {'pass' if passes == 1 else 'passes'}"
