"""One of a list of choices."""

from typing import ClassVar

import attrs

from pcd.context import Context
from pcd.field import Field, as_key
from pcd.proposers.base import Candidate, Proposal


@attrs.frozen
class EnumProposer:
    """Offers every choice in a canonical order, so that the schema's order changes nothing."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        choices = sorted(field.options, key=lambda choice: (choice.text, as_key(choice.value)))
        return Proposal([Candidate(c.value, (c.text,), c.description) for c in choices])
