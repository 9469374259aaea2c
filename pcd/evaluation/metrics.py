"""What one field's answers are worth, against their labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from scipy.stats import binomtest, norm

from pcd.tokens import Floats, Ints, Mask

LEVEL = 0.95
RESAMPLES = 200


BINS = 10
COVERAGES = np.arange(10, 0, -1) / 10
SHOWN = 10

Flags = Mask


@attrs.frozen
class Estimate:
    """A figure measured on a sample, and the range in which the true figure likely lies."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}–{self.high:.2f})"


def share(hits: Mask) -> Estimate:
    """The share of true entries, with Wilson's interval, which holds near 0 and 1 too."""
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(LEVEL, method="wilson")
    return Estimate(float(hits.mean()), float(low), float(high))


def resampled(statistic: Callable[[Ints], float], rows: int, ceiling: float = 1.0) -> Estimate:
    """A statistic of the given rows, with an interval from a seeded bootstrap.

    The interval is centred on the figure. Percentiles would not do: repeated rows push ECE up and
    macro-F1 down, so the figure would often fall outside its own interval.
    """
    random = np.random.default_rng(0)
    spread = np.std([statistic(random.integers(rows, size=rows)) for _ in range(RESAMPLES)])
    reach = float(norm.ppf((1 + LEVEL) / 2) * spread)
    value = statistic(np.arange(rows))
    return Estimate(value, max(value - reach, 0.0), min(value + reach, ceiling))


@attrs.frozen
class Outcome:
    """One field's answer to one labelled row. `answer` is the likeliest value, even if withheld."""

    line: int
    context: str
    label: Any
    answer: Any
    prob: float
    brier: float
    abstained: bool

    @property
    def right(self) -> bool:
        return bool(self.answer == self.label)


@attrs.frozen
class Bin:
    """The rows whose answers had about the same probability."""

    rows: int
    prob: float
    accuracy: Estimate


@attrs.frozen
class CoveragePoint:
    """What answering only from `min_prob` upwards would give."""

    min_prob: float
    coverage: float
    accuracy: Estimate


@attrs.frozen
class Confusion:
    label: Any
    answer: Any
    rows: int


@attrs.frozen
class ValueReport:
    """How often a value was the label, how often it was given, and how often given wrongly."""

    value: Any
    labelled: int
    given: int
    wrong: int


@attrs.frozen
class Selection:
    """The share of rows that got an answer, and the error among them (None if there are none)."""

    answered: Estimate
    error: Estimate | None

    @classmethod
    def of(cls, answered: Flags, right: Flags) -> "Selection":
        return cls(share(answered), share(~right[answered]) if answered.any() else None)


@attrs.frozen
class FieldReport:
    """All figures count the likeliest value, except `selection` and `values`, which see abstaining.

    `f1` is the F1 of `true` for a boolean, and the macro average over values otherwise.
    """

    rows: int
    accuracy: Estimate
    majority: Estimate
    f1: Estimate
    ece: Estimate
    brier: Estimate
    selection: Selection
    coverage: tuple[CoveragePoint, ...]
    reliability: tuple[Bin, ...]
    values: tuple[ValueReport, ...]
    confusions: tuple[Confusion, ...]
    mistakes: tuple[Outcome, ...]


def brier_score(probs: Mapping[Any, float], label: Any) -> float:
    """The squared error over all values; halved for a boolean, as is usual."""
    error = sum(prob**2 for prob in probs.values()) - 2 * probs.get(label, 0.0) + 1
    return error / 2 if isinstance(label, bool) else error


def calibration_error(probs: Floats, right: Flags) -> float:
    """ECE: the gap between probability and accuracy, averaged over bins of equal width."""
    return float(np.abs(np.bincount(_bin_of(probs), probs - right)).sum() / len(probs))


def measure(outcomes: Sequence[Outcome]) -> FieldReport:
    """Sums up one field. There must be at least one outcome."""
    right = np.array([outcome.right for outcome in outcomes])
    probs = np.array([outcome.prob for outcome in outcomes])
    briers = np.array([outcome.brier for outcome in outcomes])
    answered = np.array([not outcome.abstained for outcome in outcomes])
    [(commonest, _)] = Counter(outcome.label for outcome in outcomes).most_common(1)
    wrong = [outcome for outcome in outcomes if not outcome.right]
    confusions = Counter((outcome.label, outcome.answer) for outcome in wrong)
    return FieldReport(
        rows=len(outcomes),
        accuracy=share(right),
        majority=share(np.array([outcome.label == commonest for outcome in outcomes])),
        f1=_f1(outcomes),
        ece=resampled(lambda rows: calibration_error(probs[rows], right[rows]), len(outcomes)),
        brier=resampled(lambda rows: float(briers[rows].mean()), len(outcomes), ceiling=2.0),
        selection=Selection.of(answered, right),
        coverage=_coverage(probs, right),
        reliability=_reliability(probs, right),
        values=_values(outcomes),
        confusions=tuple(Confusion(*pair, rows) for pair, rows in confusions.most_common(SHOWN)),
        mistakes=tuple(sorted(wrong, key=lambda outcome: -outcome.prob)[:SHOWN]),
    )


def _bin_of(probs: Floats) -> Ints:
    return np.minimum((probs * BINS).astype(np.intp), BINS - 1)


def _f1(outcomes: Sequence[Outcome]) -> Estimate:
    codes: dict[Any, int] = {}
    labels = np.array([codes.setdefault(outcome.label, len(codes)) for outcome in outcomes])
    answers = np.array([codes.setdefault(outcome.answer, len(codes)) for outcome in outcomes])
    counted = np.array([value is not False for value in codes])

    # Counted here, since scikit-learn's checks would take most of the bootstrap's time.
    def f1(rows: Ints) -> float:
        label, answer = labels[rows], answers[rows]
        hits = np.bincount(label[label == answer], minlength=len(codes))
        uses = np.bincount(np.concatenate([label, answer]), minlength=len(codes))
        used = counted & (uses > 0)
        return float(np.mean(2 * hits[used] / uses[used])) if used.any() else 0.0

    return resampled(f1, len(outcomes))


def _coverage(probs: Floats, right: Flags) -> tuple[CoveragePoint, ...]:
    return tuple(
        CoveragePoint(float(floor), float(np.mean(probs >= floor)), share(right[probs >= floor]))
        for floor in np.unique(np.quantile(probs, 1 - COVERAGES, method="lower"))
    )


def _reliability(probs: Floats, right: Flags) -> tuple[Bin, ...]:
    bins = _bin_of(probs)
    members = (bins == index for index in np.unique(bins))
    return tuple(
        Bin(int(rows.sum()), float(probs[rows].mean()), share(right[rows])) for rows in members
    )


def _values(outcomes: Sequence[Outcome]) -> tuple[ValueReport, ...]:
    answered = [outcome for outcome in outcomes if not outcome.abstained]
    labelled = Counter(outcome.label for outcome in outcomes)
    given = Counter(outcome.answer for outcome in answered)
    wrong = Counter(outcome.answer for outcome in answered if not outcome.right)
    return tuple(
        ValueReport(value, labelled[value], given[value], wrong[value])
        for value, _ in (labelled + given).most_common()
    )
