"""Reads yes or no from a hidden state, where a small model knows more than it says."""

import base64
from functools import cached_property

import attrs
import numpy as np

from pcd.errors import ModelError
from pcd.tokens import Floats
from pcd.validation import Invalid, within

_STORED = np.dtype("<f4")


@attrs.frozen
class Judge:
    """A linear model of the state at a question's last token. It serves all boolean fields."""

    layer: int = attrs.field(validator=within(1))
    trust: float
    """The weight of the model's own log-odds."""
    bias: float
    weights: str = attrs.field(repr=False)
    """One for each dimension of the state, as little-endian float32 in base64."""

    def __attrs_post_init__(self) -> None:
        try:
            numbers = [self.trust, self.bias, *self.vector]
        except ValueError:
            raise Invalid("weights", "expected float32 numbers in base64") from None
        if not np.isfinite(numbers).all():
            raise Invalid("weights", "expected finite numbers")

    @classmethod
    def of(cls, layer: int, trust: float, bias: float, vector: Floats) -> "Judge":
        return cls(layer, trust, bias, base64.b64encode(vector.astype(_STORED).tobytes()).decode())

    @cached_property
    def vector(self) -> Floats:
        return np.frombuffer(base64.b64decode(self.weights, validate=True), _STORED)

    def odds(self, scores: Floats, states: Floats) -> Floats:
        """The log-odds of yes, for rows of the model's log-probabilities of yes and no."""
        if states.shape[1] != len(self.vector):
            raise ModelError(
                "the calibration's judge does not fit the model; delete the file that [engine] "
                "names, or else the one in $HF_HOME/assets/pcd/calibration"
            )
        own = scores[:, 0] - scores[:, 1]
        odds: Floats = self.trust * own + directions(states) @ self.vector + self.bias
        return odds


def directions(states: Floats) -> Floats:
    """Each row at unit length, as the model's own layers see it."""
    lengths = np.sqrt(np.einsum("ij,ij->i", states, states))
    scaled: Floats = states / (lengths[:, None] + 1e-12)
    return scaled
