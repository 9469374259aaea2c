"""Suffix decoding (arXiv 2411.04975): drafts by frequency, from the request and earlier outputs."""

import heapq
from itertools import count, product

from pcd.cache.suffix import SuffixNode
from pcd.proposers.draft.base import Draft, ModelFreeProposer
from pcd.tokens import Tokens

_DOUBT = 2


class SuffixProposer(ModelFreeProposer):
    """Of all matches in both trees, takes the draft with the most expected accepted tokens."""

    def _draft(self, patterns: list[Tokens], limit: int) -> Draft:
        config = self._config
        best: Draft = {}
        best_score = 0.0
        # Rejected tokens cost time, so text that has defied two drafts needs longer matches.
        offset = config.max_spec_offset - (_DOUBT if self._misses >= 2 else 0)
        for pattern, tree in product(patterns, (self._own, self._earlier)):
            for length, node in tree.matches(pattern):
                # A longer match is more likely to go on, so it earns a larger draft.
                budget = min(limit, int(length * config.max_spec_factor + offset))
                if budget <= best_score:
                    break
                draft, score = grow_draft(node, budget, config.min_token_prob)
                if score > best_score:
                    best, best_score = draft, score
        return best


def grow_draft(root: SuffixNode, budget: int, min_prob: float) -> tuple[Draft, float]:
    """The `budget` most frequent continuations of `root`, and the sum of their probabilities."""
    draft: Draft = {}
    frontier: list[tuple[int, int, int, SuffixNode, Draft]] = []
    order, node, branch, total = count(), root, draft, 0
    for _ in range(budget):
        # The count ratios along a path multiply to its last count over the root's.
        for token, child in node.children(least=min_prob * root.count).items():
            heapq.heappush(frontier, (-child.count, next(order), token, child, branch))
        if not frontier:
            break
        *_, token, node, parent = heapq.heappop(frontier)
        branch = parent[token] = {}
        total += node.count
    return draft, total / root.count
