"""An output head that multiplies only the rows of the candidates."""

from typing import Any

import torch


class CandidateHead(torch.nn.Module):
    """Multiplies only the rows asked for. The stock model then applies its own cap or scale."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.weight, self.bias = stock.weight, stock.bias

    def ask(self, rows: torch.Tensor, tokens: torch.Tensor, whole_vocabulary: bool) -> None:
        """Says what the next pass reads."""
        self._asked = rows, tokens, whole_vocabulary

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        rows, tokens, whole_vocabulary = self._asked
        hidden = hidden[:, rows]
        bias = None if self.bias is None else self.bias[tokens].float()
        # In bfloat16 a logit near 20 would be rounded to an eighth.
        logits = torch.nn.functional.linear(hidden.float(), self.weight[tokens].float(), bias)
        if not whole_vocabulary:
            return logits
        vocabulary = torch.nn.functional.linear(hidden, self.weight, self.bias)
        return torch.cat([logits, vocabulary.float()], dim=-1)
