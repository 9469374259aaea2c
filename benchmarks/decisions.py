"""What the table says about pcd's own decisions."""

import statistics
from collections.abc import Sequence

from benchmarks.workloads import Row
from pcd import Decision


def accuracy(row: Row, decision: Decision) -> float:
    return row.accuracy({name: decision[name].best for name in decision})


def cost(decisions: Sequence[Decision]) -> str:
    tokens = statistics.median(decision.stats.tokens_computed for decision in decisions)
    passes = max(decision.stats.forward_passes for decision in decisions)
    return f"{tokens:,.0f} tokens, {passes} {'pass' if passes == 1 else 'passes'}"
