"""Turns a field's scores into probabilities."""

import attrs
import numpy as np

from pcd.decision import Answer
from pcd.field import Field
from pcd.proposers import Proposal
from pcd.tokens import Floats


@attrs.frozen
class Calibration:
    temperature: float = 1.0
    """The engine's, for fields that set none."""

    def answer(self, field: Field, proposal: Proposal, scores: Floats) -> Answer:
        """`scores` are the model's log-probabilities of the proposal's candidates."""
        if not proposal.candidates:
            return Answer({})
        priors = [candidate.prior for candidate in proposal.candidates]
        scaled = (scores + priors) / (field.temperature or self.temperature)
        probs = np.exp(scaled - np.logaddexp.reduce(scaled)).tolist()
        return Answer({c.value: p for c, p in zip(proposal.candidates, probs, strict=True)})
