"""Yes or no."""

from typing import ClassVar

import attrs

from pcd.prompt.context import Context
from pcd.proposers.base import Candidate, Proposal
from pcd.schema.field import Field


@attrs.frozen
class BooleanProposer:
    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        words = list(zip(field.options, ("Yes", "No"), strict=True))
        return Proposal([Candidate(c.value, (word,)) for c, word in words], layout="boolean")
