"""Answers closed fields from the model's own next-token probabilities, in one round."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache, partial

import attrs
import numpy as np

from pcd.context import as_context
from pcd.decision import Answer
from pcd.field import Field
from pcd.job import Job, together
from pcd.proposers import Proposal, TrieProposer
from pcd.proposers.registry import make_proposer
from pcd.question import Question, Sheet, lay_out
from pcd.runtime import Runtime, Task
from pcd.tokens import Floats, Tokens

# A shorter lead always follows the context: moving it could save only a few tokens.
_MOVABLE_LEAD_TOKENS = 16


@attrs.frozen(eq=False)
class Scored:
    field: Field
    proposal: Proposal
    scores: Floats
    """The log-score of each candidate, before priors and calibration."""
    state: Floats | None = None
    """For a boolean, the hidden state at the end of its question."""


class Readout:
    def __init__(self, fields: Sequence[Field], runtime: Runtime, layer: int | None = None) -> None:
        """Booleans' states are read where the judge looks or, while there is none, at `layer`."""
        self.names = [field.name for field in fields]
        self._runtime, self._prompt = runtime, runtime.prompt
        self._judge = runtime.calibration.judge
        layer = self._judge.layer if self._judge else layer
        self._lay_out = partial(lay_out, prompt=self._prompt, layer=layer)
        tokenizer = runtime.prompt.tokenizer
        proposers = {
            f: TrieProposer(tokenizer, make_proposer(f, runtime.resources)) for f in fields
        }
        self._dynamic = {f: p for f, p in proposers.items() if not p.static}
        static = {f: p.propose(f, as_context("")) for f, p in proposers.items() if p.static}
        self._settled, self._static = self._encode(static)
        self._scales = {f: runtime.calibration.scale(f, p) for f, p in static.items()}
        self._static.sort(key=lambda question: len(question.lead))
        self._static_sheets = lru_cache(maxsize=8)(self._lay_out_static)

    def solve(self, task: Task) -> Job[dict[str, Answer]]:
        scored = yield from self.score(task)
        answers, odds = {}, self._judged_odds(scored)
        for s in scored:
            scale = self._scales.get(s.field) or self._runtime.calibration.scale(
                s.field, s.proposal
            )
            answers[s.field.name] = scale.judged(odds[s]) if s in odds else scale.answer(s.scores)
        return answers

    def score(self, task: Task) -> Job[list[Scored]]:
        with self._runtime.counting_embeddings(task.tally):
            proposals = {f: p.propose(f, task.context) for f, p in self._dynamic.items()}
        settled, dynamic = self._encode(proposals)
        # A lead that comes first is cached, but needs its own copy of the context, so each
        # field puts first whichever of the two is longer.
        longest = max(len(task.tokens), _MOVABLE_LEAD_TOKENS)
        following = bisect_right(self._static, longest, key=lambda question: len(question.lead))
        leading = [q for q in dynamic if q.proposal.steady and len(q.lead) > longest]
        sheets = [
            *self._static_sheets(following),
            *self._lay_out(leading, lead_first=True),
            *self._lay_out([q for q in dynamic if q not in leading], lead_first=False),
        ]
        results = yield from together(self._ask(sheet, task.tokens) for sheet in sheets)
        return [*self._settled, *settled, *(scored for result in results for scored in result)]

    def _judged_odds(self, scored: Sequence[Scored]) -> dict[Scored, float]:
        judged = [s for s in scored if s.state is not None]
        if not (self._judge and judged):
            return {}
        scores, states = np.array([s.scores for s in judged]), np.array([s.state for s in judged])
        return dict(zip(judged, self._judge.odds(scores, states).tolist(), strict=True))

    def _encode(self, proposals: dict[Field, Proposal]) -> tuple[list[Scored], list[Question]]:
        """Sets apart the fields that need no model."""
        return (
            [Scored(f, p, np.zeros(len(p.candidates))) for f, p in proposals.items() if not p.trie],
            [Question.encode(f, p, self._prompt) for f, p in proposals.items() if p.trie],
        )

    def _lay_out_static(self, following: int) -> list[Sheet]:
        after = self._lay_out(self._static[:following], lead_first=False)
        return after + self._lay_out(self._static[following:], lead_first=True)

    def _ask(self, sheet: Sheet, context: Tokens) -> Job[list[Scored]]:
        first = sheet.lead_first
        jobs = [sheet.score(context)]
        if new := [q for q in sheet.questions if q.proposal.contrast and first not in q.blanks]:
            blank = Sheet(new, self._prompt, first, layer=None)
            jobs.append(blank.score(()))
        (found, states), *blanks = yield from together(jobs)
        if new:
            for question, scores in zip(blank.questions, blanks[0][0], strict=True):
                question.blanks.setdefault(first, scores)
        return [
            Scored(q.field, q.proposal, q.contrasted(scores, first), states.get(q))
            for q, scores in zip(sheet.questions, found, strict=True)
        ]
