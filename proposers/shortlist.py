"""For long lists: an embedder drafts the few likely choices, and the model verifies them."""

from functools import lru_cache

import attrs
import numpy as np

from pcd.models.embedder import Embedder
from pcd.prompt.context import Context
from pcd.proposers.base import Candidate, Proposal
from pcd.proposers.enum import EnumProposer, candidates_for, whole_list
from pcd.proposers.retrieval.catch_all import catch_all, is_suggested
from pcd.proposers.retrieval.overlap import WordIndex
from pcd.proposers.retrieval.similarity import ChoiceIndex, describe, doubt, is_code, passages
from pcd.schema.field import Choice, Field
from pcd.tokens import Floats, Ints

# Until the model is calibrated.
_NATS_A_COSINE = 25.0
# The model's vote does not lift a choice that is further behind, so its tokens would be wasted.
_REACH = 0.18
_FEWEST = 2
_COSINES_AN_OVERLAP = 0.35
# A text that shares this much with a description is in its language, however rare its words.
_TELLING_OVERLAP = 0.3
# A catch-all resembles no text. It draws level with a best choice that is neither close to the
# text nor well ahead of the pack.
_CLOSE, _AHEAD, _PACK_RANK = 0.4, 0.12, 5
# The model is far keener on a catch-all that the question itself suggests.
_SUGGESTED = 0.1
# A text is foreign to the embedder when it knows fewer of the words than this.
_FAMILIAR = 0.5
_WHOLE_LIST_CHARACTERS = 8000


class ShortlistProposer:
    """Shows at most `size` choices, and any catch-all. With no embedder it shows them all."""

    def __init__(self, embedder: Embedder | None = None, size: int = 8) -> None:
        if type(size) is not int or size < _FEWEST:
            raise ValueError(f"size must be a whole number of at least {_FEWEST}")
        self._embedder, self._size = embedder, size
        self._drafter = lru_cache(maxsize=8)(_Drafter)

    def propose(self, field: Field, context: Context) -> Proposal:
        if self._embedder is None or len(field.options) <= _FEWEST:
            return EnumProposer().propose(field, context)
        return self._drafter(field, self._embedder).draft(context, self._size)


class _Drafter:
    def __init__(self, field: Field, embedder: Embedder) -> None:
        self._embedder = embedder
        self._index = ChoiceIndex(field, embedder)
        choices, catcher = self._index.choices, catch_all(field)
        self._candidates = _in_words(choices)
        # Names alone are too short: a text often has the words of a neighbour's name.
        described = sum(bool(choice.description) for choice in choices) > len(choices) / 2
        self._words = WordIndex([describe(choice)[0] for choice in choices]) if described else None
        self._catcher = choices.index(catcher) if catcher else None
        self._handicap = _SUGGESTED if catcher and is_suggested(field, catcher) else 0.0
        if self._catcher is not None:
            self._candidates[self._catcher] = _as_other(self._candidates, self._catcher)
        characters = sum(len(c.texts[0] + (c.description or "")) for c in self._candidates)
        self._can_show_all = characters <= _WHOLE_LIST_CHARACTERS

    def draft(self, context: Context, size: int) -> Proposal:
        similarities = self._index.similarities(context)
        ranked = self._rank(similarities)
        overlaps = self._overlaps(context)
        unclear = _in_reach(similarities, ranked) > size and overlaps.max() < _TELLING_OVERLAP
        if unclear and self._can_show_all and self._is_foreign(context):
            return whole_list(self._candidates)
        level, best = _catching_level(similarities, ranked), similarities[ranked[0]]
        # Shared words reorder the choices, but lift none against a catch-all: they may be chance.
        similarities[ranked] += _COSINES_AN_OVERLAP * overlaps[ranked]
        similarities[ranked] -= similarities[ranked].max() - best
        ranked = self._rank(similarities)
        # Not by rank: the model's liking for some places would count the embedder's vote twice.
        shown = sorted(ranked[: np.clip(_in_reach(similarities, ranked), _FEWEST, size)].tolist())
        if self._catcher is not None:
            shown.append(self._catcher)
            similarities[self._catcher] = max(similarities[self._catcher], level) - self._handicap
        priors = (_NATS_A_COSINE * similarities).tolist()
        left_out = {c.value: prior for c, prior in zip(self._candidates, priors, strict=True)}
        candidates = [
            attrs.evolve(candidate, prior=left_out.pop(candidate.value))
            for candidate in map(self._candidates.__getitem__, shown)
        ]
        return Proposal(candidates, weight=doubt(best), left_out=left_out, layout="shortlist")

    def _rank(self, similarities: Floats) -> Ints:
        """All but the catch-all, closest first."""
        ranked = np.argsort(-similarities, kind="stable")
        return ranked if self._catcher is None else ranked[ranked != self._catcher]

    def _overlaps(self, context: Context) -> Floats:
        if self._words is None:
            return np.zeros(len(self._candidates))
        return self._words.overlaps(" ".join(passages(context)))

    def _is_foreign(self, context: Context) -> bool:
        return self._embedder.familiarity(" ".join(passages(context))) < _FAMILIAR


def _in_reach(similarities: Floats, ranked: Ints) -> int:
    return int(np.sum(similarities[ranked] >= similarities[ranked[0]] - _REACH))


def _catching_level(similarities: Floats, ranked: Ints) -> float:
    return min(_CLOSE, float(similarities[ranked[:_PACK_RANK][-1]]) + _AHEAD)


def _as_other(candidates: list[Candidate], index: int) -> Candidate:
    """Shows a catch-all as "other": a model does not pick a name that means nothing to it."""
    catcher = candidates[index]
    if any("other" in candidate.texts for candidate in candidates):
        return catcher
    return attrs.evolve(catcher, spellings=("other", *catcher.texts))


def _in_words(choices: list[Choice]) -> list[Candidate]:
    """Where the names are codes, the model reads and says the descriptions alone."""
    texts = [" ".join((choice.description or "").split()) for choice in choices]
    mostly_codes = sum(map(is_code, choices)) > len(choices) / 2
    if mostly_codes and all(texts):
        return [Candidate(c.value, (text,)) for c, text in zip(choices, texts, strict=True)]
    return candidates_for(choices)
