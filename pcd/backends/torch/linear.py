"""Stand-ins for linear layers: prepacked weights, and an output head of chosen rows."""

from typing import Any

import torch

from pcd.backends.base import Query

# oneDNN lays weights out for a batch size. This one serves well from one token to thousands.
_TYPICAL_ROWS = 128


class PackedLinear(torch.nn.Module):
    """Holds its weight in oneDNN's layout, which a stock layer rebuilds on every call."""

    def __init__(self, stock: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(stock.weight.data, _TYPICAL_ROWS)
        self._bias = None if stock.bias is None else stock.bias.data

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")


def prepack(layers: torch.nn.Module) -> None:
    for parent in list(layers.modules()):
        for name in [n for n, child in parent.named_children() if type(child) is torch.nn.Linear]:
            setattr(parent, name, PackedLinear(getattr(parent, name)))


class CandidateHead(torch.nn.Module):
    """Multiplies only the rows asked for. The stock model then applies its own cap or scale."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.weight, self.bias = stock.weight, stock.bias
        self.query: Query | None = None

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        assert self.query
        hidden = hidden[:, torch.from_numpy(self.query.rows)]
        tokens = torch.from_numpy(self.query.tokens)
        bias = None if self.bias is None else self.bias[tokens].float()
        # In bfloat16 a logit near 20 would be rounded to an eighth.
        logits = torch.nn.functional.linear(hidden.float(), self.weight[tokens].float(), bias)
        if not self.query.whole_vocabulary:
            return logits
        vocabulary = torch.nn.functional.linear(hidden, self.weight, self.bias)
        return torch.cat([logits, vocabulary.float()], dim=-1)
