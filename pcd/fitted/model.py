"""What fitting learns. It is plain data, and needs only numpy to run."""

from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from pcd.fitted.guarantee import HeldOut, Promise
from pcd.formats import WORKSHEET
from pcd.schema.field import Field, Value
from pcd.tokens import Floats

Matrix = NDArray[np.float32]

EMBEDDING = "embedding"


_LEAST_READOUT_PROB = 1e-6


def _matrices(arrays: Mapping[str, Floats]) -> Mapping[str, Matrix]:
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


@attrs.frozen(eq=False)
class Scaler:
    """Standardises each dimension, since a few are huge, and then the vector's length."""

    mean: Matrix
    spread: Matrix

    @classmethod
    def of(cls, features: Matrix) -> "Scaler":
        spread = features.std(0)
        # A dimension that hardly varies in a few rows may still vary in the next.
        return cls(features.mean(0), spread + np.float32(0.1 * np.median(spread) + 1e-6))

    def __call__(self, features: Matrix) -> Matrix:
        scaled = (features - self.mean) / self.spread
        unit: Matrix = scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + 1e-12)
        return unit


@attrs.frozen(eq=False)
class Linear:
    """One logit a value: a bias, plus each block of features times its weights."""

    weights: Mapping[str, Matrix] = attrs.field(converter=_matrices)
    bias: Floats

    def __call__(self, features: Mapping[str, Matrix]) -> Floats:
        logits = self.bias
        for block, weights in self.weights.items():
            logits = logits + features[block] @ weights
        return logits


@attrs.frozen
class CatchAll:
    """Gives one value the texts that fit no other well.

    It wins where the log-odds of the likeliest value are under `odds`.
    """

    index: int
    odds: float

    def __call__(self, logits: Floats) -> Floats:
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

    def probs(self, features: Mapping[str, Matrix], readout: Mapping[Value, float]) -> Floats:
        logits = self.head(features)
        if self.readout_weight:
            logits = logits + self.readout_weight * readout_scores(readout, self.values)
        return self.conclude(logits)

    def conclude(self, logits: Floats) -> Floats:
        if self.catch_all:
            logits = self.catch_all(logits)
        probs: Floats = np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))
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
    prompt_format: str = WORKSHEET


@attrs.frozen(eq=False)
class FittedModel:
    origin: Origin
    prefix: str
    scalers: Mapping[str, Scaler]
    definitions: Mapping[str, Field]
    """The fitted fields, as they were when fitted."""
    fields: Mapping[str, FieldModel]
    evidence: Mapping[str, HeldOut]
    promises: tuple[Promise, ...] = ()


def layer_of(block: str) -> int:
    return 0 if block == EMBEDDING else int(block.partition("@")[2])


def readout_scores(probs: Mapping[Value, float], values: tuple[Value, ...]) -> Floats:
    return np.log([max(probs.get(value, 0.0), _LEAST_READOUT_PROB) for value in values])


def top_odds(logits: Floats) -> Floats:
    """The log-odds of the likeliest value against all the others."""
    ranked = np.sort(logits, -1)
    odds: Floats = ranked[..., -1] - np.logaddexp.reduce(ranked[..., :-1], -1)
    return odds
