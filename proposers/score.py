"""One level of an ordered scale."""

from typing import ClassVar

import attrs

from pcd.context import Context
from pcd.field import Field
from pcd.proposers.base import Proposal, multiple_choice
from pcd.proposers.enum import candidates_for


@attrs.frozen
class ScoreProposer:
    """Shows the levels from lowest to highest, since their order is part of their meaning."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        return multiple_choice(field, candidates_for(field.options), "score", heading="Scale")
