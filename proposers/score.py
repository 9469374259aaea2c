"""One level of an ordered scale."""

from typing import ClassVar

import attrs

from pcd.context import Context
from pcd.field import Field
from pcd.proposers.base import Candidate, Proposal
from pcd.wording import option_list


@attrs.frozen
class ScoreProposer:
    """Shows the levels from lowest to highest, since their order is part of their meaning."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        levels = [Candidate(c.value, (c.text,), c.description) for c in field.options]
        return Proposal(levels, option_list((c.texts[0], c.description) for c in levels))
