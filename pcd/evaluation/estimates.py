"""Figures with 95% intervals."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, norm

LEVEL = 0.95
RESAMPLES = 200

Rows = NDArray[np.intp]


@attrs.frozen
class Estimate:
    """A figure measured on a sample, and the range in which the true figure likely lies."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}–{self.high:.2f})"


def share(hits: NDArray[np.bool_]) -> Estimate:
    """The share of true entries, with Wilson's interval, which holds near 0 and 1 too."""
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(LEVEL, method="wilson")
    return Estimate(float(hits.mean()), float(low), float(high))


def resampled(statistic: Callable[[Rows], float], rows: int, ceiling: float = 1.0) -> Estimate:
    """A statistic of the given rows, with an interval from a seeded bootstrap.

    The interval is centred on the figure. Percentiles would not do: repeated rows push ECE up and
    macro-F1 down, so the figure would often fall outside its own interval.
    """
    random = np.random.default_rng(0)
    spread = np.std([statistic(random.integers(rows, size=rows)) for _ in range(RESAMPLES)])
    reach = float(norm.ppf((1 + LEVEL) / 2) * spread)
    value = statistic(np.arange(rows))
    return Estimate(value, max(value - reach, 0.0), min(value + reach, ceiling))
