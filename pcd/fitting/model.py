"""What fitting learns. It is plain data, and needs only numpy to run."""

from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from pcd.field import Field, Value
from pcd.fitting.features import layer_of
from pcd.fitting.guarantee import Evidence, Promise
from pcd.fitting.linear import Linear, Matrix, Scaler

Scores = NDArray[np.float64]

_LEAST_READOUT_PROB = 1e-6


@attrs.frozen
class CatchAll:
    """Gives one value the texts that fit no other well.

    It wins where the log-odds of the likeliest value are under `odds`.
    """

    index: int
    odds: float

    def __call__(self, logits: Scores) -> Scores:
        raised = logits.copy()
        # Doubled, so that answers well above the bar keep nearly all their probability.
        doubt = logits.max(-1) + 2 * (self.odds - top_odds(logits))
        raised[..., self.index] = np.logaddexp(logits[..., self.index], doubt)
        return raised


@attrs.frozen(eq=False)
class FieldModel:
    """A value's logit is the head's, plus `readout_weight` times its unfitted log-probability."""

    values: tuple[Value, ...]
    head: Linear
    readout_weight: float = 0.0
    catch_all: CatchAll | None = None

    @property
    def method(self) -> str:
        layer = max(map(layer_of, self.head.weights), default=None)
        if layer is None:
            return "readout" if self.readout_weight else "base rates"
        head = f"head at layer {layer}" if layer else "head on embeddings"
        return f"readout and {head}" if self.readout_weight else head

    def probs(self, features: Mapping[str, Matrix], readout: Mapping[Value, float]) -> Scores:
        logits = self.head(features)
        if self.readout_weight:
            logits = logits + self.readout_weight * readout_scores(readout, self.values)
        return self.conclude(logits)

    def conclude(self, logits: Scores) -> Scores:
        if self.catch_all:
            logits = self.catch_all(logits)
        probs: Scores = np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))
        return probs


@attrs.frozen
class Origin:
    """What the features came from. Models are known by content; the name is for messages."""

    model_name: str
    model: str
    embedder: str | None
    """None if no head reads the embedding."""
    readout: str | None
    """The settings that shape the unfitted answers, or None if no field reads those."""


@attrs.frozen(eq=False)
class FittedModel:
    origin: Origin
    prefix: str
    scalers: Mapping[str, Scaler]
    definitions: Mapping[str, Field]
    """The fitted fields, as they were when fitted."""
    fields: Mapping[str, FieldModel]
    evidence: Mapping[str, Evidence]
    promises: tuple[Promise, ...] = ()


def readout_scores(probs: Mapping[Value, float], values: tuple[Value, ...]) -> Scores:
    return np.log([max(probs.get(value, 0.0), _LEAST_READOUT_PROB) for value in values])


def top_odds(logits: Scores) -> Scores:
    """The log-odds of the likeliest value against all the others."""
    ranked = np.sort(logits, -1)
    odds: Scores = ranked[..., -1] - np.logaddexp.reduce(ranked[..., :-1], -1)
    return odds
