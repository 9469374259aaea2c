"""Every choice, with an embedder's opinion of each as its prior."""

from functools import lru_cache

import attrs

from pcd.models.embedder import Embedder
from pcd.prompt.context import Context
from pcd.prompt.wording import option_list, question
from pcd.proposers.base import Proposal
from pcd.proposers.enum import EnumProposer, candidates_for
from pcd.proposers.retrieval.similarity import ChoiceIndex
from pcd.schema.field import Field

# Until the model is calibrated. The list may be one of judgements, where similarity misleads.
_NATS_A_COSINE = 8.0
# The model uses descriptions better after the text, so only a long list goes first, to be cached.
_FOLLOWING_CHARACTERS = 500


class BlendProposer:
    """For short lists whose choices have descriptions or examples, such as tools."""

    def __init__(self, embedder: Embedder | None = None) -> None:
        self._embedder = embedder
        self._index = lru_cache(maxsize=8)(ChoiceIndex)

    def propose(self, field: Field, context: Context) -> Proposal:
        if self._embedder is None or len(field.options) < 2:
            return EnumProposer().propose(field, context)
        index = self._index(field, self._embedder)
        priors = (_NATS_A_COSINE * index.similarities(context)).tolist()
        pairs = zip(candidates_for(index.choices), priors, strict=True)
        candidates = [attrs.evolve(candidate, prior=prior) for candidate, prior in pairs]
        proposal = Proposal(candidates, layout="blend")
        listed = f"{question(field)} {option_list(proposal.options)}"
        return attrs.evolve(proposal, steady=len(listed) > _FOLLOWING_CHARACTERS)
