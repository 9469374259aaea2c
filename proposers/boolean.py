"""Yes or no."""

from typing import ClassVar

import attrs

from pcd.context import Context
from pcd.field import Field
from pcd.proposers.base import Candidate, Proposal
from pcd.wording import yes_no_question


@attrs.frozen
class BooleanProposer:
    """Asks the bare question, since the cached examples already show how to answer it."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        words = list(zip(field.options, ("Yes", "No"), strict=True))
        meanings = [f"{word} means: {c.description}" for c, word in words if c.description]
        candidates = [Candidate(c.value, (word,)) for c, word in words]
        return Proposal(candidates, "\n".join(meanings), yes_no_question(field), layout="boolean")
