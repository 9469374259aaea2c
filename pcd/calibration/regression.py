"""Finds the weights under which the probes' labels are most likely."""

from collections.abc import Sequence

import numpy as np

from pcd.calibration.terms import NEUTRAL, Terms, logits_of
from pcd.tokens import Floats

# The probes are few, so weights are drawn gently to the neutral ones.
_RIDGE = 0.05
# A model that fails the probes gets flat probabilities, but is never ignored or turned around.
_LEAST = {"model": 0.25, "prior": 0.0}


def fit_weights(names: Sequence[str], cases: Sequence[tuple[Terms, int]]) -> dict[str, float]:
    """Each case is a probe's terms, and the index of its label."""
    from scipy.optimize import minimize

    neutral = np.array([NEUTRAL[name] for name in names], float)

    def loss(vector: Floats) -> float:
        weights = dict(zip(names, vector, strict=True))
        scored = ((logits_of(terms, weights), label) for terms, label in cases)
        surprise = sum(np.logaddexp.reduce(logits) - logits[label] for logits, label in scored)
        return float(surprise + _RIDGE * np.sum((vector - neutral) ** 2))

    best = minimize(loss, neutral, bounds=[(_LEAST.get(name), None) for name in names])
    return dict(zip(names, best.x.round(3).tolist(), strict=True))
