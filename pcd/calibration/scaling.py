"""Turns a field's scores into probabilities."""

from typing import Literal

import attrs
import numpy as np

from pcd.calibration.record import Record
from pcd.calibration.terms import logits_of, terms_of, values_of
from pcd.decision import Answer
from pcd.field import Field
from pcd.proposers import Proposal
from pcd.tokens import Floats

Source = Literal["none", "shipped", "probes", "file"]


@attrs.frozen
class Calibration:
    temperature: float = 1.0
    """The engine's, for fields that set none. It applies on top of the weights."""
    record: Record | None = None
    source: Source = "none"

    def answer(self, field: Field, proposal: Proposal, scores: Floats) -> Answer:
        """`scores` are the model's log-probabilities of the proposal's candidates."""
        if not proposal.candidates:
            return Answer({})
        layout = proposal.layout
        weights = self.record.weights.get(layout, {}) if self.record and layout else {}
        logits = logits_of(terms_of(proposal, scores), weights)
        scaled = logits / (field.temperature or self.temperature)
        probs = np.exp(scaled - np.logaddexp.reduce(scaled)).tolist()
        by_value = dict(zip(values_of(proposal), probs, strict=True))
        return Answer(by_value, self.source if weights else "none")
