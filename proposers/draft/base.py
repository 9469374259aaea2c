"""What the proposers of draft tokens share. They look text up, and need no model."""

from abc import ABC, abstractmethod

from pcd.cache.suffix import SuffixTree
from pcd.config import DraftConfig
from pcd.tokens import Tokens

Draft = dict[int, "Draft"]
"""A tree of tokens that may come next."""


class ModelFreeProposer(ABC):
    """Drafts the continuation of one value, from its request's prompt and output so far."""

    def __init__(self, config: DraftConfig, prompt: Tokens, earlier: SuffixTree) -> None:
        """`earlier` holds the outputs of the caller's earlier requests."""
        self._config, self._earlier = config, earlier
        self._own = SuffixTree()
        self._recent: Tokens = ()
        self._pending: Draft = {}
        self._misses = 0
        """How many drafts in a row were rejected whole."""
        self.accept(prompt)

    def accept(self, tokens: Tokens) -> None:
        if self._pending and tokens:
            self._misses = 0 if tokens[0] in self._pending else self._misses + 1
        self._own.extend(tokens)
        self._recent = (self._recent + tokens)[-self._config.max_tree_depth :]

    def propose(self, limit: int, alias: Tokens = ()) -> Draft:
        """At most `limit` tokens. `alias` is another spelling of the latest ones, to try next."""
        limit = min(limit, self._config.max_spec_tokens)
        patterns = [self._recent, alias] if alias else [self._recent]
        self._pending = self._draft(patterns, limit) if limit > 0 else {}
        return self._pending

    @abstractmethod
    def _draft(self, patterns: list[Tokens], limit: int) -> Draft: ...


def chain(tokens: Tokens) -> Draft:
    draft: Draft = {}
    for token in reversed(tokens):
        draft = {token: draft}
    return draft
