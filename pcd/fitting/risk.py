"""Selective risk control: the lowest floor on the probability that keeps the error under a rate.

This is Learn then Test (Angelopoulos et al.) with exact binomial tests in a fixed sequence. The
floor falls step by step, and stops before the first one that the rows do not prove safe. Since the
sequence is laid out without a look at the labels, its many tests count as one.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

NEVER = 2.0  # A floor that no probability reaches. JSON has no infinity.


def lowest_floor(
    probs: NDArray[np.float64], right: NDArray[np.bool_], error: float, confidence: float
) -> float:
    """The floor for answers with these probabilities, of which those in `right` were right."""
    order = np.argsort(-probs)
    probs, right = probs[order], right[order]
    # A floor cannot part equal probabilities, so a step ends where the probability falls.
    sizes = np.flatnonzero(np.diff(probs, append=-1.0)) + 1
    allowed = binom.ppf(1 - confidence, sizes, error) - 1
    # A test is fairest at the size where one more mistake becomes allowed.
    steps = (allowed >= 0) & ((np.diff(allowed, prepend=-1) > 0) | (sizes == len(probs)))
    sizes, allowed = sizes[steps], allowed[steps]
    if not len(sizes):
        return NEVER
    # One early mistake would end a sequence that began with the fewest rows. It begins where the
    # probabilities themselves expect the test to pass most easily.
    expected = np.cumsum(1 - probs)[sizes - 1]
    start = int(np.argmax(binom.logcdf(allowed, sizes, expected / sizes)))
    mistakes = np.cumsum(~right)[sizes - 1]
    floor = NEVER
    for size, passes in zip(sizes[start:], (mistakes <= allowed)[start:], strict=True):
        if not passes:
            break
        floor = float(probs[size - 1]) if size < len(probs) else 0.0
    return floor
