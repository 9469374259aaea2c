"""The stock model in mlx-lm."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx_lm.generate import generate_step
from mlx_lm.models.cache import make_prompt_cache, trim_prompt_cache
from transformers import AutoTokenizer

from benchmarks.rivals.stock import Logits, padded
from benchmarks.settings import Model


class MlxStock:
    def __init__(self, model: Model) -> None:
        self.model, _, config = mlx_lm.load(model.name, return_config=True)
        # llguidance does not take mlx-lm's wrapper around this.
        self.tokenizer = AutoTokenizer.from_pretrained(model.name)
        self.model.set_dtype(getattr(mx, model.dtype))
        self.window: int = config["max_position_embeddings"]

    def prefill(self, tokens: Sequence[int]) -> Any:
        cache = make_prompt_cache(self.model)
        self.model(mx.array([tokens]), cache=cache)
        # MLX is lazy, so logits that nobody reads are never computed.
        mx.eval([layer.state for layer in cache])
        return cache

    def rewind(self, cache: Any, length: int) -> None:
        trim_prompt_cache(cache, cache[0].offset - length)

    def step(self, cache: Any, tokens: Sequence[int]) -> Logits:
        return np.array(self.model(mx.array([tokens]), cache=cache)[0, -1].astype(mx.float32))

    def fan_out(self, cache: Any, suffixes: Sequence[Sequence[int]]) -> Logits:
        rows, last = padded(suffixes)
        for layer in cache:
            layer.keys, layer.values = (mx.repeat(x, len(rows), 0) for x in layer.keys_and_values())
        logits = self.model(mx.array(rows), cache=cache)
        return np.array(logits[mx.arange(len(rows)), mx.array(last)].astype(mx.float32))

    def generate(
        self, cache: Any, head: list[int], rest: list[int], stops: list[int], limit: int
    ) -> list[int]:
        reply = []
        steps = generate_step(mx.array(rest), self.model, max_tokens=limit, prompt_cache=cache)
        for token, _ in steps:
            reply.append(token)
            if token in stops:
                break
        return reply
