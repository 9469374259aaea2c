"""The model writes the JSON. The instructions stay in the KV cache between requests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llguidance import LLMatcher, grammar_from, hf

from benchmarks.rivals import stock
from benchmarks.rivals.base import Answers, Decide, Rival
from benchmarks.rivals.prompts import JsonTask, closing_tokens
from benchmarks.settings import Model
from benchmarks.workloads import Question


class Generate(Rival):
    """The library's own `generate`, with nothing to keep the reply valid."""

    def __init__(self, model: Model) -> None:
        self._stock = stock.load(model)

    def prepare(self, questions: Sequence[Question]) -> Decide:
        model, tokenizer, task = self._stock, self._stock.tokenizer, JsonTask(questions)
        prompt = task.prompt(tokenizer, model.window)
        cache = model.prefill(prompt.head)
        stops, limit = closing_tokens(tokenizer), task.token_limit(tokenizer)

        def decide(context: str) -> Answers:
            reply = model.generate(cache, prompt.head, prompt.rest(context), stops, limit)
            model.rewind(cache, len(prompt.head))
            return task.parse(tokenizer.decode(reply))

        return decide


class Llguidance(Rival):
    """Decoding under a grammar. Tokens that it forces, such as keys, cost no step of their own."""

    def __init__(self, model: Model) -> None:
        self._stock = stock.load(model)
        self._vocabulary = hf.from_tokenizer(self._stock.tokenizer)

    def prepare(self, questions: Sequence[Question]) -> Decide:
        model, task = self._stock, JsonTask(questions)
        prompt = task.prompt(model.tokenizer, model.window)
        cache = model.prefill(prompt.head)
        compiled = LLMatcher(self._vocabulary, grammar_from("gbnf", task.grammar()))

        def decide(context: str) -> Answers:
            reply = decode_under(
                compiled.deep_copy(), model, cache, prompt.rest(context), model.window
            )
            model.rewind(cache, len(prompt.head))
            return task.parse(model.tokenizer.decode(reply))

        return decide


def decode_under(
    matcher: LLMatcher, model: stock.Stock, cache: Any, prompt: list[int], limit: int
) -> list[int]:
    """Greedy decoding in which forced tokens cost no step of their own."""
    tokens, fed = list(prompt), 0
    while not matcher.is_stopped() and len(tokens) < len(prompt) + limit:
        new = matcher.compute_ff_tokens()
        if not new:
            logits, fed = model.step(cache, tokens[fed:]), len(tokens)
            allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8))
            new = [int(allowed[logits[allowed].argmax()])]
        matcher.consume_tokens(new)
        tokens += new
    return tokens[len(prompt) :]
