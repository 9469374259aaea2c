"""The stock model in transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.rivals.stock import Logits, padded
from benchmarks.settings import Model


class TorchStock:
    def __init__(self, model: Model) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model.name)
        self.model = AutoModelForCausalLM.from_pretrained(model.name, dtype=model.dtype)
        self.model.to(model.device)
        self.window: int = self.model.config.max_position_embeddings

    @torch.inference_mode()
    def prefill(self, tokens: Sequence[int]) -> Any:
        return self.model.base_model(self._tensor([tokens]), use_cache=True).cache

    @torch.inference_mode()
    def rewind(self, cache: Any, length: int) -> None:
        cache.crop(length - cache.get_seq_length())

    @torch.inference_mode()
    def step(self, cache: Any, tokens: Sequence[int]) -> Logits:
        output = self.model(self._tensor([tokens]), cache=cache, logits_to_keep=1)
        return _to_numpy(output.logits[0, -1])

    @torch.inference_mode()
    def fan_out(self, cache: Any, suffixes: Sequence[Sequence[int]]) -> Logits:
        rows, last = padded(suffixes)
        cache.batch_repeat_interleave(len(rows))
        hidden = self.model.base_model(self._tensor(rows), cache=cache).last_hidden_state
        return _to_numpy(self.model.lm_head(hidden[range(len(rows)), last]))

    @torch.inference_mode()
    def generate(
        self, cache: Any, head: list[int], rest: list[int], stops: list[int], limit: int
    ) -> list[int]:
        prompt = self._tensor([head + rest])
        output = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            cache=cache,
            do_sample=False,
            eos_token_id=stops,
            max_new_tokens=limit,
        )
        return list(output[0, prompt.shape[1] :].tolist())

    def _tensor(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=self.model.device)


def _to_numpy(logits: torch.Tensor) -> Logits:
    array: Logits = logits.float().cpu().numpy()
    return array
