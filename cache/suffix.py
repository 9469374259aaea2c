"""Suffix trees with counts, and a bounded cache of earlier outputs for each caller."""

from collections import deque

import attrs
import numpy as np

from pcd.tokens import Ints, Tokens, ints

_END = -1


@attrs.frozen(eq=False)
class SuffixNode:
    """A run of tokens, as the places in the text just after each of its occurrences."""

    text: Ints
    ends: Ints

    @property
    def count(self) -> int:
        return len(self.ends)

    def children(self, least: float = 0) -> dict[int, "SuffixNode"]:
        """The tokens that follow the run at least `least` times."""
        following = self.text[self.ends]
        tokens, counts = np.unique(following, return_counts=True)
        return {
            token: SuffixNode(self.text, self.ends[following == token] + 1)
            for token in tokens[(counts >= least) & (tokens != _END)].tolist()
        }


class SuffixTree:
    """Stores only its text, and builds a node when it is visited.

    Built eagerly to a depth of 24, it would take two dozen Python objects a token.
    """

    def __init__(self) -> None:
        self._text = ints([_END])

    def __len__(self) -> int:
        return len(self._text) - 1

    def extend(self, tokens: Tokens) -> None:
        """Continues the latest sequence."""
        self._text = np.concatenate([self._text, ints(tokens)])

    def add(self, tokens: Tokens) -> None:
        """Adds a whole sequence. No match runs from one into the next."""
        self.extend((*tokens, _END))

    def drop_oldest(self, length: int) -> None:
        """Forgets the first whole sequence, which has `length` tokens."""
        self._text = self._text[length + 1 :]

    def matches(self, pattern: Tokens) -> list[tuple[int, SuffixNode]]:
        """The suffixes of `pattern` that occur with something after them, longest first.

        Each comes with its length. Of those with the same occurrences, only the longest is given.
        """
        text = np.append(self._text, _END)
        ends = np.flatnonzero(self._text[:-1] == pattern[-1]) + 1
        found: list[tuple[int, SuffixNode]] = []
        for length in range(1, len(pattern) + 1):
            if not len(ends):
                break
            longer = ends[:0]
            if length < len(pattern):
                longer = ends[text[ends - length - 1] == pattern[-length - 1]]
            if len(longer) < len(ends):
                found.append((length, SuffixNode(text, ends)))
            ends = longer
        return found[::-1]


class SuffixCache:
    """Earlier outputs, in one tree a namespace. The oldest of all goes first."""

    def __init__(self, max_outputs: int, max_tokens: int) -> None:
        self._max_outputs, self._max_tokens = max_outputs, max_tokens
        self._trees: dict[str, SuffixTree] = {}
        self._order: deque[tuple[str, int]] = deque()
        self.tokens = 0

    def __len__(self) -> int:
        return len(self._order)

    def tree(self, namespace: str) -> SuffixTree:
        return self._trees.get(namespace) or SuffixTree()

    def add(self, namespace: str, output: Tokens) -> None:
        self._trees.setdefault(namespace, SuffixTree()).add(output)
        self._order.append((namespace, len(output)))
        self.tokens += len(output)
        while len(self) > self._max_outputs or self.tokens > self._max_tokens:
            owner, length = self._order.popleft()
            self.tokens -= length
            self._trees[owner].drop_oldest(length)
            if not self._trees[owner]:
                del self._trees[owner]
