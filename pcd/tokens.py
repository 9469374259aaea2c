"""Runs of tokens, and the arrays that index them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]


def ints(values: Sequence[int]) -> Ints:
    return np.array(values, dtype=np.int64)


def join(arrays: Sequence[Ints]) -> Ints:
    return np.concatenate(arrays) if arrays else ints(())


def shared_length(a: Tokens, b: Tokens) -> int:
    """How many leading tokens `a` and `b` have in common."""
    size = min(len(a), len(b))
    if a[:size] == b[:size]:
        return size
    return next(i for i in range(size) if a[i] != b[i])
