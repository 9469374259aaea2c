"""An output head that multiplies only the rows of the candidates."""

from typing import Any

import torch

from pcd.backends.base import Query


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
