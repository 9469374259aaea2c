"""One level of an ordered scale."""

from typing import ClassVar

import attrs

from pcd.prompt.context import Context
from pcd.proposers.base import Proposal
from pcd.proposers.enum import candidates_for
from pcd.schema.field import Field


@attrs.frozen
class ScoreProposer:
    """Shows the levels from lowest to highest, since their order is part of their meaning."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        return Proposal(candidates_for(field.options), layout="score")
