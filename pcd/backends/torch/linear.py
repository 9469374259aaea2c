"""Stand-ins for linear layers: the output head, and on a CPU those in oneDNN's own layout."""

import math
from functools import cache
from typing import Any

import torch

# oneDNN lays weights out for a batch size. This one serves well from one token to thousands.
_TYPICAL_ROWS = 128
_MIXED_CHANNELS = 64


class PackedLinear(torch.nn.Module):
    """Keeps the layout that a stock layer rebuilds on every call."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self._bias = bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")


class Int8Linear(torch.nn.Module):
    """Rounds weights and inputs to 8 bits. Each token has its own scale, so none affects another.

    A few channels of a language model's activations dwarf the rest, and would use up the 8 bits.
    Both sides are therefore first turned by the same rotation, which spreads those channels out
    and cancels in the product.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._rotation = _hadamard(math.gcd(weight.shape[1], _MIXED_CHANNELS)).to(weight.dtype)
        rounded = torch.empty_like(weight, dtype=torch.int8)
        scales = []
        for rows, target in zip(weight.split(256), rounded.split(256), strict=True):
            scaled, scale = _scale(_rotate(rows.float(), self._rotation.float()), _weight_limit())
            target.copy_(scaled.round_())
            scales.append(scale.flatten())
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, [_TYPICAL_ROWS, weight.shape[1]])
        self._scales = torch.cat(scales) / len(self._rotation)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scaled, scale = _scale(_rotate(inputs, self._rotation).float(), 127)
        # Only unsigned inputs have a fast kernel. The half makes the conversion round.
        rounded = scaled.add_(128.5).to(torch.uint8)
        weights = (self._packed, self._scales, self._zeros, None)
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, *weights, 1.0, 0, inputs.dtype, "none", [], ""
        ).mul_(scale.to(inputs.dtype))
        return outputs if self._bias is None else outputs.add_(self._bias)


@cache
def _hadamard(size: int) -> torch.Tensor:
    """A matrix of ones and minus ones with orthogonal rows. `size` is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2))


def _rotate(rows: torch.Tensor, rotation: torch.Tensor) -> torch.Tensor:
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _scale(rows: torch.Tensor, limit: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Stretches each row, in place, to reach `limit`. Also returns the factors that undo it."""
    peak = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    scale = peak.clamp_(min=1e-12).div_(limit)
    return rows.mul_(scale.reciprocal()), scale


@cache
def _weight_limit() -> int:
    """Without VNNI, x86 adds products in 16 bits, which 8-bit weights would overflow."""
    return 127 if torch.cpu._is_vnni_supported() else 63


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
