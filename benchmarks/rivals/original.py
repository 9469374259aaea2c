"""The original parallel constrained decoding: a prefill, then one batch row a field.

The prompt describes the fields but lists no choices, and is prefilled anew for each request.
Choices that share a first token are left tied, which spares it any further pass.
"""

import json
from collections.abc import Sequence

from benchmarks.rivals import stock
from benchmarks.rivals.base import Answers, Decide, Refusal, Rival
from benchmarks.rivals.prompts import ChatPrompt
from benchmarks.settings import Model
from benchmarks.workloads import Question

MAX_CHOICES = 255


class Original(Rival):
    def __init__(self, model: Model) -> None:
        self._stock = stock.load(model)

    def prepare(self, questions: Sequence[Question]) -> Decide:
        if any(len(q.values) > MAX_CHOICES for q in questions):
            raise Refusal(f"at most {MAX_CHOICES} choices")
        model = self._stock
        lines = ["Classify these JSON attributes:", *(f"{q.name}: {q.text}" for q in questions)]
        prompt = ChatPrompt.build(model.tokenizer, "\n".join(lines), "{\n", model.window)
        suffixes, candidates = zip(*map(self._readout, questions), strict=True)

        def decide(context: str) -> Answers:
            logits = model.fan_out(model.prefill(prompt.head + prompt.rest(context)), suffixes)
            return {
                q.name: q.values[row[tokens].argmax()]
                for q, row, tokens in zip(questions, logits, candidates, strict=True)
            }

        return decide

    def _readout(self, q: Question) -> tuple[list[int], list[int]]:
        """The field's suffix, and the first token of each of its values."""
        key = json.dumps(q.name)
        suffix, *spellings = (
            self._stock.tokenizer.encode(text, add_special_tokens=False)
            for text in (
                [f"{key}:", " true", " false"] if q.is_boolean else [f'{key}: "', *q.values]
            )
        )
        return suffix, [tokens[0] for tokens in spellings]
