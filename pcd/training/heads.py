"""Trains linear heads: one model for each block of features, and a blend of those models.

Blocks differ in how much they know about a field, and in how much regularisation they need, so
this beats one model over all of them. The blend of linear models is again one linear model.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from pcd.fitted.model import Linear, Matrix
from pcd.tokens import Floats, Ints
from pcd.training.stacking import Scorer, blend, deal

FOLDS = 10
HELD_OUT_ROWS = 2000

Learner = Callable[[Matrix, Ints], tuple[Floats, Floats]]


@attrs.frozen(eq=False)
class Target:
    """One field's labels, as indices of its values, for some rows of the feature matrices.

    Only the first `scored` are real rows that may be held out. The rest always train: further
    rows, and the values' own texts. Every value has at least two real rows, or a text.
    """

    rows: Ints
    labels: Ints
    scored: int
    ordered: bool

    @property
    def scored_labels(self) -> Ints:
        return self.labels[: self.scored]


@attrs.frozen(eq=False)
class Expert:
    """A model of one block. `held_out` scores each row by a model that did not see the row."""

    block: str
    weights: Floats
    bias: Floats
    held_out: Floats

    @property
    def scorer(self) -> Scorer:
        centred = self.held_out - self.held_out.mean(1, keepdims=True)
        return Scorer(centred, usual_weight=0.0, spread=2 / (float(centred.std()) + 1e-6))


@attrs.frozen(eq=False)
class Head:
    model: Linear
    held_out: Floats


class Block:
    """One block's features, in as few dimensions as the rows need. That changes no model."""

    def __init__(self, name: str, features: Matrix) -> None:
        self.name = name
        self._basis: Matrix | None = None
        self._features = features
        if len(features) < features.shape[1]:
            self._basis, triangle = np.linalg.qr(features.T)
            self._features = triangle.T

    def experts(self, target: Target) -> Iterator[Expert]:
        """Logistic regression does best on many values, and least squares on few."""
        features = self._features[target.rows]
        learners = [_logistic, _least_squares]
        if target.labels.max() > 1:
            learners.append(_ordinal if target.ordered else _nearest_centre)
        for learner in learners:
            weights, bias = learner(features, target.labels)
            if self._basis is not None:
                weights = self._basis @ weights
            yield Expert(self.name, weights, bias, _held_out(learner, features, target))


def combine(experts: Sequence[Expert], labels: Ints) -> Head:
    mix = blend([expert.scorer for expert in experts], labels)
    weights: dict[str, Floats] = {}
    bias = mix.bias
    for share, expert in zip(mix.weights, experts, strict=True):
        if share > 0:
            weights[expert.block] = weights.get(expert.block, 0) + share * expert.weights
            bias = bias + share * expert.bias
    return Head(Linear(weights, bias), mix.held_out)


def _held_out(learner: Learner, features: Matrix, target: Target) -> Floats:
    scores = np.empty((target.scored, target.labels.max() + 1))
    # Where most rows are never held out, fewer folds leave each model as many to learn from.
    folds = (
        FOLDS if target.scored < HELD_OUT_ROWS else max(2, FOLDS * target.scored // len(features))
    )
    for rows in deal(target.scored_labels, folds):
        weights, bias = learner(np.delete(features, rows, 0), np.delete(target.labels, rows))
        scores[rows] = features[rows] @ weights + bias
    return scores


def _logistic(features: Matrix, labels: Ints) -> tuple[Floats, Floats]:
    # Balanced, so that thin values are learnt too. The blend's bias restores how common each is.
    model = LogisticRegression(C=30.0, class_weight="balanced")
    with warnings.catch_warnings():
        # Held-out rows judge the model as it is, and many values for few rows is no mistake.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(features, labels)
    if len(model.classes_) == 2:
        return np.outer(model.coef_, [-0.5, 0.5]), model.intercept_ * [-0.5, 0.5]
    return model.coef_.T, model.intercept_


def _least_squares(features: Matrix, labels: Ints) -> tuple[Floats, Floats]:
    model = Ridge(alpha=0.5).fit(features, _one_hot(labels))
    return model.coef_.T, model.intercept_


def _nearest_centre(features: Matrix, labels: Ints) -> tuple[Floats, Floats]:
    # The cosine to a value's mean does not favour common values, so it serves the thin ones.
    sums = features.T @ _one_hot(labels)
    return normalize(sums, axis=0), np.zeros(sums.shape[1])


def _ordinal(features: Matrix, labels: Ints) -> tuple[Floats, Floats]:
    # A level's score is -(prediction - level)^2 / 2, less the part that all levels share.
    model = Ridge(alpha=2.0).fit(features, labels)
    levels = np.arange(labels.max() + 1)
    return np.outer(model.coef_, levels), model.intercept_ * levels - levels**2 / 2


def _one_hot(labels: Ints) -> Matrix:
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]
