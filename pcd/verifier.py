"""Scores every candidate of every tree in one pass of the model."""

from collections import defaultdict

import numpy as np

from pcd.backends.base import Backend, Outputs, Query
from pcd.errors import ModelError
from pcd.forest import Forest
from pcd.tokens import Floats, Ints, ints, join
from pcd.tree import Crown, Reading


def verify(backend: Backend, forest: Forest) -> list[Reading]:
    """One reading for each of the forest's crowns."""
    query = _query(forest)
    outputs = backend.forward(forest, query)
    if not outputs.is_finite:
        raise ModelError(f"the model's numbers overflow in {backend.info.dtype}; try float32")
    return [_read(crown, row, query, outputs) for crown, row in forest.crowns]


def log_softmax_groups(logits: Floats, starts: Ints) -> Floats:
    """Normalises each run of `logits` that begins at one of `starts`."""
    if not len(logits):
        return logits
    sizes = np.diff(starts, append=len(logits))
    result: Floats = logits - np.repeat(np.logaddexp.reduceat(logits, starts), sizes)
    return result


def _query(forest: Forest) -> Query:
    state_rows: dict[int, list[Ints]] = defaultdict(list)
    for crown, row in forest.crowns:
        for read in crown.states:
            state_rows[read.layer].append(row + ints(read.nodes))
    edge_rows = [row + crown.edge_nodes for crown, row in forest.crowns]
    vocabulary_rows = join([row + crown.vocabulary_nodes for crown, row in forest.crowns])
    return Query(
        rows=np.unique(join([*edge_rows, vocabulary_rows])),
        tokens=np.unique(join([crown.edge_tokens for crown, _ in forest.crowns])),
        whole_vocabulary=bool(len(vocabulary_rows)),
        states={layer: np.unique(join(rows)) for layer, rows in state_rows.items()},
    )


def _read(crown: Crown, row: int, query: Query, outputs: Outputs) -> Reading:
    edges = outputs.logits[
        query.rows.searchsorted(row + crown.edge_nodes),
        query.tokens.searchsorted(crown.edge_tokens),
    ]
    vocabulary_rows = query.rows.searchsorted(row + crown.vocabulary_nodes)
    states = (
        outputs.states[read.layer][query.states[read.layer].searchsorted(row + ints(read.nodes))]
        for read in crown.states
    )
    return Reading(
        logprobs=log_softmax_groups(edges.astype(np.float64), crown.branch_starts),
        vocabulary=outputs.logits[vocabulary_rows, len(query.tokens) :],
        states=tuple(states),
    )
