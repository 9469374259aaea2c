"""Yes or no."""

from typing import ClassVar

import attrs

from pcd.prompt.context import Context
from pcd.prompt.wording import yes_no_question
from pcd.proposers.base import Candidate, Proposal
from pcd.schema.field import Field


@attrs.frozen
class BooleanProposer:
    """Asks the bare question, since the cached examples already show how to answer it."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        words = list(zip(field.options, ("Yes", "No"), strict=True))
        meanings = [f"{word} means: {c.description}" for c, word in words if c.description]
        candidates = [Candidate(c.value, (word,)) for c, word in words]
        return Proposal(candidates, "\n".join(meanings), yes_no_question(field), layout="boolean")
