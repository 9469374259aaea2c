"""What is asked of a model, and what it answers.

A query is a prefix, a plain run of tokens that can be cached, followed by a tree of tokens that
is computed each time. A token sees only its ancestors, so branches cannot affect each other.
"""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from pcd.tokens import Floats, Ints, Mask, Tokens, ints

ROOT = -1
"""The parent of a tree's first tokens."""


@attrs.frozen
class StateRead:
    """The hidden states of `nodes` after `layer` layers."""

    nodes: tuple[int, ...]
    layer: int


@attrs.frozen(eq=False)
class TokenTree:
    tokens: Ints
    depths: Ints
    ancestry: Mask
    """Row i marks node i and its ancestors."""
    edge_nodes: Ints
    edge_tokens: Ints
    """An edge asks for the logit of one token after one node."""
    branch_starts: Ints
    """The first edge of each branch: a set of edges that share one softmax."""
    vocabulary_nodes: Ints
    states: tuple[StateRead, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    def path(self, node: int) -> Ints:
        """The nodes from the prefix down to `node`."""
        return np.flatnonzero(self.ancestry[node])


class TreeBuilder:
    """Paths that start alike share their nodes."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}
        self._edges: list[tuple[int, int]] = []
        self._branch_starts: list[int] = []
        self._vocabulary_nodes: list[int] = []
        self._states: list[StateRead] = []

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, tokens: Iterable[int], parent: int = ROOT) -> int:
        """Returns the last node of the path."""
        for token in tokens:
            parent = self._nodes.setdefault((parent, token), len(self._nodes))
        return parent

    def ask_tokens(self, node: int, tokens: Tokens) -> None:
        """Asks how likely each of `tokens` is to follow `node`, among themselves."""
        self._branch_starts.append(len(self._edges))
        self._edges += [(node, token) for token in tokens]

    def ask_vocabulary(self, node: int) -> None:
        """Asks for the logit of every token after `node`."""
        self._vocabulary_nodes.append(node)

    def ask_state(self, nodes: Sequence[int], layer: int) -> None:
        self._states.append(StateRead(tuple(nodes), layer))

    def build(self) -> TokenTree:
        ancestry = np.eye(len(self), dtype=bool)
        for (parent, _), node in self._nodes.items():
            if parent != ROOT:
                ancestry[node] |= ancestry[parent]
        return TokenTree(
            tokens=ints([token for _, token in self._nodes]),
            depths=ancestry.sum(axis=1) - 1,
            ancestry=ancestry,
            edge_nodes=ints([node for node, _ in self._edges]),
            edge_tokens=ints([token for _, token in self._edges]),
            branch_starts=ints(self._branch_starts),
            vocabulary_nodes=ints(self._vocabulary_nodes),
            states=tuple(self._states),
        )


@attrs.frozen(eq=False)
class TreeQuery:
    prefix: Tokens
    tree: TokenTree
    owners: tuple[str, ...] = ()
    """The names of the fields that it serves, for errors and for `explain`."""

    @property
    def height(self) -> int:
        return len(self.prefix) + int(self.tree.depths.max()) + 1

    def layers(self, model_layers: int) -> int:
        """How deep the model must run for it."""
        if len(self.tree.edge_nodes) or len(self.tree.vocabulary_nodes):
            return model_layers
        return max(read.layer for read in self.tree.states)


@attrs.frozen(eq=False)
class TreeOutput:
    """The answers to a tree's questions, each kind in the order of asking."""

    logprobs: Floats
    """One an edge."""
    vocabulary: Floats = attrs.field(factory=lambda: np.zeros((0, 0)))
    """One row of logits a node."""
    states: tuple[Floats, ...] = ()
    """For each `StateRead`, one row a node."""
    kept: list[int] = attrs.field(factory=list)

    def keep(self, node: int) -> None:
        """Accepts the path to `node`, whose KV then serves a next prefix that continues it."""
        self.kept[:] = [node]
