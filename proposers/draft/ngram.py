"""Prompt lookup: the baseline for the suffix proposer."""

from pcd.proposers.draft.base import Draft, ModelFreeProposer, chain
from pcd.tokens import Tokens


class NgramProposer(ModelFreeProposer):
    """Copies what followed the first occurrence of the longest match in the request itself."""

    def _draft(self, patterns: list[Tokens], limit: int) -> Draft:
        for pattern in patterns:
            for length, node in self._own.matches(pattern)[:1]:
                if length >= self._config.prompt_lookup_min:
                    return chain(tuple(node.text[node.ends[0] : -1][:limit].tolist()))
        return {}
