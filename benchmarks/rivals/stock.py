"""A model as its own library loads it, behind the few operations that our rivals need."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from benchmarks.settings import Model

Logits = NDArray[np.float32]


class Stock(Protocol):
    tokenizer: Any
    window: int

    def prefill(self, tokens: Sequence[int]) -> Any:
        """Return a new KV cache that holds `tokens`."""
        ...

    def rewind(self, cache: Any, length: int) -> None:
        """Cut the cache back to its first `length` tokens."""
        ...

    def step(self, cache: Any, tokens: Sequence[int]) -> Logits:
        """Add `tokens` to the cache, and return the logits that follow the last."""
        ...

    def fan_out(self, cache: Any, suffixes: Sequence[Sequence[int]]) -> Logits:
        """Copy the cache to one batch row a suffix, and return the logits that follow each."""
        ...

    def generate(
        self, cache: Any, head: list[int], rest: list[int], stops: list[int], limit: int
    ) -> list[int]:
        """Decode greedily with the library's own loop. The cache holds `head` already."""
        ...


def load(model: Model) -> Stock:
    if model.backend == "mlx":
        from benchmarks.rivals.stock_mlx import MlxStock

        return MlxStock(model)
    from benchmarks.rivals.stock_torch import TorchStock

    return TorchStock(model)


def padded(rows: Sequence[Sequence[int]]) -> tuple[list[list[int]], list[int]]:
    """Pad on the right, where causal attention hides it, and give each row's last real place."""
    width = max(map(len, rows))
    return [[*row, *[0] * (width - len(row))] for row in rows], [len(row) - 1 for row in rows]
