"""One of a list of choices."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from pcd.prompt.context import Context
from pcd.prompt.wording import spoken
from pcd.proposers.base import Candidate, Proposal
from pcd.schema.field import Choice, Field, as_key

# In a longer list the model favours some choices whatever the text, and the contrast evens that.
PLAIN_CHOICES = 8
_CONTRAST = 0.5


@attrs.frozen
class EnumProposer:
    """Offers every choice in a canonical order, so that the schema's order changes nothing."""

    static: ClassVar[bool] = True

    def propose(self, field: Field, context: Context) -> Proposal:
        return whole_list(candidates_for(in_order(field.options)))


def in_order(choices: Sequence[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda choice: (choice.text, as_key(choice.value)))


def candidates_for(choices: Sequence[Choice]) -> list[Candidate]:
    pairs = zip(choices, spoken(choices), strict=True)
    return [Candidate(choice.value, (text,), choice.description) for choice, text in pairs]


def whole_list(candidates: Sequence[Candidate]) -> Proposal:
    if len(candidates) <= PLAIN_CHOICES:
        return Proposal(candidates, steady=True, layout="enum")
    return Proposal(candidates, steady=True, contrast=_CONTRAST, layout="long_enum")
