"""Proposals as tokens, and the crowns that ask several of them at once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import attrs
import numpy as np

from pcd.field import Field
from pcd.job import Job
from pcd.prompt import Prompt
from pcd.proposers import Proposal
from pcd.proposers.continuations import Continuations
from pcd.tokens import Floats, Tokens
from pcd.tree import Crown, CrownBuilder, Tree

# A crown's mask is quadratic, so large schemas are asked through several.
_CROWN_TOKENS = 384
# A longer tail joins the stem, where it can be computed in chunks.
_TAIL_TOKENS = 256


@attrs.frozen(eq=False)
class Question:
    field: Field
    proposal: Proposal
    trie: Continuations
    lead: Tokens
    blanks: dict[bool, Floats] = attrs.field(factory=dict)
    """Its scores on an empty context, by whether the lead came first."""

    @classmethod
    def encode(cls, field: Field, proposal: Proposal, prompt: Prompt) -> "Question":
        assert proposal.trie
        lead = prompt.tokenizer.encode(f"{proposal.lead}\n") if proposal.lead else ()
        return cls(field, proposal, proposal.trie, lead)

    def contrasted(self, scores: Floats, lead_first: bool) -> Floats:
        contrast = self.proposal.contrast
        return scores - contrast * self.blanks[lead_first] if contrast else scores


class Sheet:
    """Questions that share one stem."""

    def __init__(self, questions: Sequence[Question], prompt: Prompt, lead_first: bool) -> None:
        """With `lead_first` there is one question, and its lead goes before the context."""
        self.lead_first, self._prompt = lead_first, prompt
        tails = {
            q: prompt.opener + (() if lead_first else q.lead) + q.trie.trunk for q in questions
        }
        self.questions = sorted(questions, key=tails.__getitem__)  # Neighbours share the most.
        # A blank line sets the lead apart from the context.
        self._lead = questions[0].lead + prompt.tokenizer.encode("\n") if lead_first else ()
        self._extension: Tokens = ()
        if len(questions) == 1 and len(tail := tails[questions[0]]) > _TAIL_TOKENS:
            self._extension, tails[questions[0]] = tail[:-1], tail[-1:]
        self._crowns = _grow([(q, tails[q]) for q in self.questions])
        self._trie = Continuations.side_by_side([q.trie for q in self.questions])
        self._bounds = [0, *accumulate(len(q.proposal.candidates) for q in self.questions)]

    def score(self, context: Tokens) -> Job[list[Floats]]:
        """The log-probabilities of each question's candidates."""
        stem = self._prompt.stem(context, self._lead) + self._extension
        readings = yield [Tree(stem, crown, owners) for crown, owners in self._crowns]
        edges = np.concatenate([reading.logprobs for reading in readings] or [np.zeros(0)])
        scores = self._trie.score(edges)
        return [scores[start:end] for start, end in pairwise(self._bounds)]


def lay_out(questions: Sequence[Question], prompt: Prompt, lead_first: bool) -> list[Sheet]:
    """As few sheets as the questions allow."""
    alone = [q for q in questions if lead_first or len(q.lead + q.trie.trunk) > _TAIL_TOKENS]
    shared = list(set(questions).difference(alone))
    shared.sort(key=lambda question: question.field.name)
    groups = [[question] for question in alone] + ([shared] if shared else [])
    return [Sheet(group, prompt, lead_first) for group in groups]


def _grow(tails: Sequence[tuple[Question, Tokens]]) -> list[tuple[Crown, tuple[str, ...]]]:
    """Crowns that hold every branch in order, each with the names of the fields in it."""
    crowns: list[tuple[CrownBuilder, dict[str, None]]] = []
    for question, tail in tails:
        root = None
        for branch in question.trie.branches:
            if not crowns or len(crowns[-1][0]) >= _CROWN_TOKENS:
                crowns.append((CrownBuilder(), {}))
                root = None
            builder, owners = crowns[-1]
            root = builder.add(tail) if root is None else root
            builder.ask_tokens(builder.add(branch.path, root), branch.tokens)
            owners[question.field.name] = None
    return [(builder.build(), tuple(owners)) for builder, owners in crowns]
