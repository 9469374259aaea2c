"""Tells apart candidates that share their first tokens."""

import attrs

from pcd.context import Context
from pcd.field import Field
from pcd.proposers.base import FieldProposer, Proposal, checked_proposal, is_static, multiple_choice
from pcd.proposers.continuations import Continuations
from pcd.proposers.enum import EnumProposer
from pcd.tokenizer import ChatTokenizer
from pcd.wording import option_list, question


@attrs.frozen
class TrieProposer:
    """Adds to another proposer's candidates the continuation nodes that tell them apart.

    The engine puts one around every proposer. Named by itself, it offers a field's whole list.
    """

    tokenizer: ChatTokenizer
    inner: FieldProposer = attrs.field(factory=EnumProposer)

    @property
    def static(self) -> bool:
        return is_static(self.inner)

    def propose(self, field: Field, context: Context) -> Proposal:
        return self.disambiguate(field, checked_proposal(self.inner, field, context))

    def disambiguate(self, field: Field, proposal: Proposal) -> Proposal:
        if proposal.trie or len(proposal.candidates) < 2:
            return proposal
        lead, tail = proposal.lead, proposal.tail
        if lead is None and tail is None:
            usual = multiple_choice(field, proposal.candidates, proposal.layout)
            lead, tail = usual.lead, usual.tail
        if lead is None:
            lead = option_list((c.texts[0], c.description) for c in proposal.candidates)
        if tail is None:
            tail = question(field)
        # The tail's last word is encoded with each candidate, as their tokens may merge.
        head, space, last_word = tail.rpartition(" ")
        joint = space + last_word + proposal.separator
        encode, end = self.tokenizer.encode, self.tokenizer.end
        # The line break lets "1" win against "10", and no text can imitate the end token.
        spellings = [
            [(*encode(f"{joint}{text}\n"), end) for text in dict.fromkeys(candidate.texts)]
            for candidate in proposal.candidates
        ]
        trie = Continuations.build(encode(head), spellings)
        return attrs.evolve(proposal, lead=lead, tail=tail, trie=trie)
