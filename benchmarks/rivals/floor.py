"""The floor: the decoder's matrix multiplies and nothing else, with the fastest kernel we know."""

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

    def inputs(self, tokens: int) -> dict[int, torch.Tensor]:
        return {width: torch.randn(tokens, width, dtype=self._dtype) for width in set(self._widths)}

    def multiply(self, inputs: dict[int, torch.Tensor]) -> None:
        for width, weight in zip(self._widths, self._weights, strict=True):
            torch.ops.mkldnn._linear_pointwise(inputs[width], weight, None, "none", [], "")
