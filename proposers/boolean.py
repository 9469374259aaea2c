"""Yes or no."""

from typing import ClassVar

import attrs

from pcd.context import Context
from pcd.field import Field
from pcd.proposers.base import Candidate, Proposal


@attrs.frozen
class BooleanProposer:
    """Asks the bare question, since the cached examples already show how to answer it."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        words = list(zip(field.options, ("Yes", "No"), strict=True))
        meanings = [f"{word} means: {c.description}" for c, word in words if c.description]
        return Proposal([Candidate(c.value, (word,)) for c, word in words], "\n".join(meanings))
