"""Scores every candidate of every query in one pass of the model."""

from collections import defaultdict

import numpy as np

from pcd.core.batch import ForwardBatch
from pcd.core.runner import LogitSelection, ModelOutput, ModelRunner
from pcd.core.tree import TokenTree, TreeOutput
from pcd.errors import ModelError
from pcd.tokens import Floats, Ints, ints, join


def verify(runner: ModelRunner, batch: ForwardBatch) -> list[TreeOutput]:
    """One output for each of the batch's trees."""
    selection = _select(batch)
    output = runner.forward(batch, selection)
    if not output.is_finite:
        raise ModelError(f"the model's numbers overflow in {runner.info.dtype}; try float32")
    return [_read(tree, row, selection, output) for tree, row in batch.trees]


def log_softmax_groups(logits: Floats, starts: Ints) -> Floats:
    """Normalises each run of `logits` that begins at one of `starts`."""
    if not len(logits):
        return logits
    sizes = np.diff(starts, append=len(logits))
    result: Floats = logits - np.repeat(np.logaddexp.reduceat(logits, starts), sizes)
    return result


def _select(batch: ForwardBatch) -> LogitSelection:
    state_rows: dict[int, list[Ints]] = defaultdict(list)
    for tree, row in batch.trees:
        for read in tree.states:
            state_rows[read.layer].append(row + ints(read.nodes))
    edge_rows = [row + tree.edge_nodes for tree, row in batch.trees]
    vocabulary_rows = join([row + tree.vocabulary_nodes for tree, row in batch.trees])
    return LogitSelection(
        rows=np.unique(join([*edge_rows, vocabulary_rows])),
        tokens=np.unique(join([tree.edge_tokens for tree, _ in batch.trees])),
        whole_vocabulary=bool(len(vocabulary_rows)),
        states={layer: np.unique(join(rows)) for layer, rows in state_rows.items()},
    )


def _read(tree: TokenTree, row: int, selection: LogitSelection, output: ModelOutput) -> TreeOutput:
    edges = output.logits[
        selection.rows.searchsorted(row + tree.edge_nodes),
        selection.tokens.searchsorted(tree.edge_tokens),
    ]
    vocabulary_rows = selection.rows.searchsorted(row + tree.vocabulary_nodes)
    states = (
        output.states[read.layer][selection.states[read.layer].searchsorted(row + ints(read.nodes))]
        for read in tree.states
    )
    return TreeOutput(
        logprobs=log_softmax_groups(edges.astype(np.float64), tree.branch_starts),
        vocabulary=output.logits[vocabulary_rows, len(selection.tokens) :],
        states=tuple(states),
    )
