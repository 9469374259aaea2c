"""What the proposers of draft tokens share. They look text up, and need no model."""

from abc import ABC, abstractmethod
from typing import Literal

import attrs

from pcd.cache.suffix import SuffixTree
from pcd.structure import within
from pcd.tokens import Tokens

Draft = dict[int, "Draft"]
"""A tree of tokens that may come next."""


@attrs.frozen
class DraftConfig:
    """The `[draft]` table."""

    method: Literal["suffix", "ngram", "none"] = "suffix"
    max_spec_tokens: int = attrs.field(default=24, validator=within(1, 256))
    max_tree_depth: int = attrs.field(default=24, validator=within(1, 256))
    """The longest match to look for."""
    max_spec_factor: float = attrs.field(default=1.0, validator=within(0))
    max_spec_offset: float = 0.0
    min_token_prob: float = attrs.field(default=0.1, validator=within(0, 1))
    max_cached_requests: int = attrs.field(default=10_000, validator=within(0))
    """How many earlier outputs to draft from. 0 turns the global cache off."""
    max_cached_tokens: int = attrs.field(default=1_000_000, validator=within(0))
    prompt_lookup_min: int = attrs.field(default=5, validator=within(1, 256))
    """The shortest match that the n-gram proposer drafts from."""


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
