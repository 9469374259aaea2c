"""The peers on PyPI, each with one prompt a field and no correction for the options' order."""

import warnings
from collections.abc import Sequence
from typing import Any

import anyjev
import brier
import llm2jev.backends
from anyjev.backends.hf import HFBackend as AnyjevBackend
from anyjev.question import QuestionError as AnyjevError
from brier.backends.hf import HFBackend as BrierBackend
from brier.errors import QuestionError as BrierError

from benchmarks.rivals.base import Answers, Decide, Refusal, Rival
from benchmarks.settings import Model
from benchmarks.workloads import Question

# All three pick among a score's levels as they do among choices, at the same cost, so a score is
# given to them as a choice.


class Anyjev(Rival):
    def __init__(self, model: Model) -> None:
        # One batch holds every field.
        backend = AnyjevBackend(model.name, device=model.device, dtype=model.dtype, batch_size=32)
        self._decider = anyjev.Decider(backend, level="raw", prior="none")

    def prepare(self, questions: Sequence[Question]) -> Decide:
        try:
            asked = [
                anyjev.Question.noul(q.text)
                if q.is_boolean
                else anyjev.Question.choice(q.text, q.lines)
                for q in questions
            ]
        except AnyjevError as error:
            raise Refusal("at most 26 choices") from error

        def decide(context: str) -> Answers:
            decisions = self._decider.decide(context, asked)
            return {
                q.name: q.values[d.probs.argmax()]
                for q, d in zip(questions, decisions, strict=True)
            }

        return decide


class Brier(Rival):
    def __init__(self, model: Model) -> None:
        # brier warns of a model that is not pinned to a revision.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self._decider = brier.Decider(
                BrierBackend(model.name, device=model.device, dtype=model.dtype)
            )

    def prepare(self, questions: Sequence[Question]) -> Decide:
        try:
            asked = [
                brier.Noul(q.text, q.name)
                if q.is_boolean
                else brier.Choice(q.text, q.lines, q.name)
                for q in questions
            ]
        except BrierError as error:
            raise Refusal("at most 26 choices") from error

        def decide(context: str) -> Answers:
            decisions = self._decider.decide(context, asked, level="raw")
            return {
                q.name: _likeliest(q, list(decisions[q.name].probs.values())) for q in questions
            }

        return decide


class Llm2jev(Rival):
    def __init__(self, model: Model) -> None:
        if model.backend == "mlx":
            backend = llm2jev.backends.MLX(model.name)
            backend.model.set_dtype(getattr(backend.mx, model.dtype))  # It has no option for this.
        else:
            backend = llm2jev.backends.HF(model.name, device=model.device, dtype=model.dtype)
        self._engine = llm2jev.LLM2Jev(backend.tok, backend, workers=1)

    def prepare(self, questions: Sequence[Question]) -> Decide:
        if any(len(q.values) > llm2jev.prompt.MAX_LABELS for q in questions):
            raise Refusal(f"at most {llm2jev.prompt.MAX_LABELS} choices")
        asked = {
            q.name: {"type": "noul", "instructions": q.text}
            if q.is_boolean
            else {"type": "choice", "instructions": q.text, "criteria": dict.fromkeys(q.lines)}
            for q in questions
        }

        def read(q: Question, answer: dict[str, Any]) -> object:
            if q.is_boolean:
                return answer["noul"] >= 0.5
            return _likeliest(q, list(answer["probabilities"].values()))

        def decide(context: str) -> Answers:
            answers = self._engine(context, asked)
            return {q.name: read(q, answers[q.name]) for q in questions}

        return decide


def _likeliest(question: Question, probs: list[float]) -> object:
    return question.values[probs.index(max(probs))]
