"""What a fitted field computes at run time, in numpy alone."""

from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


def _matrices(arrays: Mapping[str, NDArray[np.floating]]) -> Mapping[str, Matrix]:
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
    bias: NDArray[np.float64]

    def __call__(self, features: Mapping[str, Matrix]) -> NDArray[np.float64]:
        logits = self.bias
        for block, weights in self.weights.items():
            logits = logits + features[block] @ weights
        return logits
