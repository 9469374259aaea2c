"""Finds the weights under which the probes' labels are most likely."""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from pcd.calibration.judge import Judge, directions
from pcd.calibration.terms import FITTED, NEUTRAL, Terms, logits_of
from pcd.proposers.base import Layout
from pcd.tokens import Floats, Mask

# The probes are few, so weights are drawn gently to the neutral ones.
_RIDGE = 0.05
# Scores that fail the probes give flat probabilities, but are never ignored or turned around.
_LEAST = {"model": 0.25, "prior": 0.0}

_MOST = 2 / 3
_LEAST_BLENDED_PRIOR = 0.5
# Real lists have closer calls than the probes' do, and real scales far closer.
_NOISE: Mapping[Layout, float] = {"enum": 0.05, "long_enum": 0.05, "blend": 0.05, "score": 0.15}

_FOLDS = 5
# Real texts are less tidy than probes, so a judge is held in more tightly than would suit those.
_JUDGE_FREEDOM = 29.0
# The spread of the model's own log-odds as a feature, where that of a whole state is 1.
_ODDS_SPREAD = 0.15


@attrs.frozen(eq=False)
class Case:
    terms: Terms
    label: int
    """The index of the right value."""
    weight: float = 1.0
    group: int | str = 0


def fit_weights(
    names: Sequence[str], cases: Sequence[Case], noise: float = 0.0
) -> dict[str, float]:
    """With the chance `noise`, the right value is taken to be any candidate that the model saw."""
    from scipy.optimize import minimize

    neutral = np.array([NEUTRAL[name] for name in names], float)
    sizes = [len(case.terms["model"]) for case in cases]
    starts = np.cumsum([0, *sizes[:-1]])
    labels, counts = starts + [case.label for case in cases], [case.weight for case in cases]
    terms = {
        name: np.concatenate([case.terms.get(name, 0 * case.terms["model"]) for case in cases])
        for name in NEUTRAL
    }

    shown = 1 - terms["left_out"]
    targets = noise * shown / np.repeat(np.add.reduceat(shown, starts), sizes)
    targets[labels] += 1 - noise

    def loss(vector: Floats) -> float:
        logits = logits_of(terms, dict(zip(names, vector, strict=True)))
        surprise = (
            np.logaddexp.reduceat(logits, starts) - np.add.reduceat(targets * logits, starts)
        ) @ counts
        return float(surprise + _RIDGE * np.sum((vector - neutral) ** 2))

    best = minimize(loss, neutral, bounds=[(_LEAST.get(name), None) for name in names])
    return dict(zip(names, best.x.round(3).tolist(), strict=True))


def fit_for_unseen_tasks(layout: Layout, cases: Sequence[Case]) -> dict[str, float]:
    """Keeps an offset only if it helps most of the groups when each is left out in turn.

    Otherwise it would carry the probes' base rates into tasks that have others.
    """
    names, noise = FITTED[layout], _NOISE.get(layout, 0.0)
    plain = [name for name in names if NEUTRAL[name]]
    if len(plain) < len(names) and len({case.group for case in cases}) > 1:
        gains = held_out_losses(plain, cases) - held_out_losses(names, cases)
        plain = list(names) if gains.mean() > 0 and np.mean(gains > 0) > _MOST else plain
    weights = dict.fromkeys(names, 0.0) | fit_weights(plain, cases, noise)
    if layout == "blend":  # Only the embedder reads a choice's example texts.
        weights["prior"] = max(weights["prior"], _LEAST_BLENDED_PRIOR)
    return weights


def held_out_losses(names: Sequence[str], cases: Sequence[Case]) -> Floats:
    """Each group's mean log loss, under weights that were fitted on the other groups."""
    losses = []
    for own, others in splits(cases):
        weights = fit_weights(names, others)
        logits = [(logits_of(case.terms, weights), case.label) for case in own]
        surprises = [np.logaddexp.reduce(row) - row[label] for row, label in logits]
        losses.append(np.average(surprises, weights=[case.weight for case in own]))
    return np.array(losses)


def splits(cases: Sequence[Case]) -> Iterator[tuple[list[Case], list[Case]]]:
    """Each group's cases, with all the others."""
    for group in dict.fromkeys(case.group for case in cases):
        yield [c for c in cases if c.group == group], [c for c in cases if c.group != group]


def fit_judge(
    layer: int, cases: Sequence[Case], states: Floats, groups: Sequence[int | str]
) -> tuple[Judge, Floats]:
    """Also each case's log-odds by a judge that saw none of its group. Yes is the first value."""
    from sklearn.linear_model import LogisticRegression

    odds = np.array([case.terms["model"][0] - case.terms["model"][1] for case in cases])
    yes, counts = np.array([c.label == 0 for c in cases]), np.array([c.weight for c in cases])
    raw = np.column_stack([directions(states), odds])
    centre, spread = raw.mean(0), raw.std(0) + 1e-9
    spread *= [*[np.sqrt(states.shape[1])] * states.shape[1], 1 / _ODDS_SPREAD]
    features = (raw - centre) / spread

    def fit(rows: Mask | slice) -> LogisticRegression:
        model = LogisticRegression(C=_JUDGE_FREEDOM / np.sqrt(counts.sum()), max_iter=500)
        return model.fit(features[rows], yes[rows], counts[rows])

    folds, held_out = np.array(groups) % _FOLDS, np.empty(len(cases))
    for fold in np.unique(folds):
        held_out[folds == fold] = fit(folds != fold).decision_function(features[folds == fold])
    model = fit(slice(None))
    weights = model.coef_[0] / spread
    bias = float(model.intercept_[0] - weights @ centre)
    return Judge.of(layer, float(weights[-1]), bias, weights[:-1]), held_out
