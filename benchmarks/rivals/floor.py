"""The floor: the decoder's matrix multiplies and nothing else, with the fastest kernel we know."""

import time

import torch

from benchmarks.rivals.stock_torch import TorchStock
from benchmarks.settings import Model

# The number of tokens that oneDNN lays the weights out for.
_ROWS = 128


class Floor:
    def __init__(self, model: Model) -> None:
        decoder = TorchStock(model).model.base_model
        weights = [m.weight.data for m in decoder.modules() if isinstance(m, torch.nn.Linear)]
        self._dtype = weights[0].dtype
        self._widths = [weight.shape[1] for weight in weights]
        # Stock `linear` repacks the weights on every call, which would make the floor too easy.
        self._weights = [
            torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS) for weight in weights
        ]

    def milliseconds(self, tokens: int) -> float:
        inputs = {size: torch.randn(tokens, size, dtype=self._dtype) for size in set(self._widths)}
        started = time.perf_counter()
        for width, weight in zip(self._widths, self._weights, strict=True):
            torch.ops.mkldnn._linear_pointwise(inputs[width], weight, None, "none", [], "")
        return 1000 * (time.perf_counter() - started)
