"""OpenAI's Decisions protocol."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field, field_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from pcd.decision import Stats
from pcd.field import as_key
from pcd.server.hosted import Distribution, Lenient, ModelName, Question, ask
from pcd.server.replies import OPENAI_PATH, OpenAIErrorBody, Reply
from pcd.server.route import WorkRoute
from pcd.server.service import CurrentCaller
from pcd.server.settings import MAX_LEVELS, MAX_OPTIONS, MAX_QUESTIONS
from pcd.server.transcript import Parts, Transcript, context_of, text_of

router = APIRouter(route_class=WorkRoute)


class PredicateDecision(TypedDict):
    type: Literal["predicate"]
    name: str | None
    probability: float


class ValueProbability(TypedDict):
    value: str | bool
    probability: float


class ChoiceDecision(TypedDict):
    type: Literal["choice"]
    name: str | None
    choice: str | bool
    confidence: float
    probabilities: list[ValueProbability]


class LevelProbability(TypedDict):
    value: int
    label: str
    probability: float


class ScoreDecision(TypedDict):
    type: Literal["score"]
    name: str | None
    score: float
    confidence: float
    probabilities: list[LevelProbability]


class TokenUsage(TypedDict):
    input_tokens: int
    input_tokens_details: dict[str, int]
    output_tokens: int
    output_tokens_details: dict[str, int]
    total_tokens: int


class DecisionsResponse(TypedDict):
    model: str
    answers: list[PredicateDecision | ChoiceDecision | ScoreDecision]
    usage: TokenUsage


class _Asked(Lenient):
    name: str | None = None
    instructions: Parts


class Predicate(_Asked):
    type: Literal["predicate"]

    def question(self) -> Question:
        return Question.yes_or_no(text_of(self.instructions))

    def answer(self, found: Distribution) -> PredicateDecision:
        return PredicateDecision(type="predicate", name=self.name, probability=found.probs[0])


class Option(Lenient):
    value: str | bool
    description: str | None = None


class Choice(_Asked):
    type: Literal["choice"]
    choices: list[Option] = Field(min_length=1, max_length=MAX_OPTIONS)

    @field_validator("choices")
    @classmethod
    def _unique(cls, choices: list[Option]) -> list[Option]:
        if len({choice.value for choice in choices}) < len(choices):
            raise PydanticCustomError("value_error", "Each choice must have a different value")
        return choices

    def question(self) -> Question:
        names = [as_key(choice.value) for choice in self.choices]
        if len(set(names)) < len(names):  # Only quotes tell "true" from true.
            names = [json.dumps(choice.value, ensure_ascii=False) for choice in self.choices]
        options = [(name, c.description) for name, c in zip(names, self.choices, strict=True)]
        return Question.choice(text_of(self.instructions), options)

    def answer(self, found: Distribution) -> ChoiceDecision:
        return ChoiceDecision(
            type="choice",
            name=self.name,
            choice=self.choices[found.best].value,
            confidence=found.choice_confidence,
            probabilities=[
                ValueProbability(value=choice.value, probability=prob)
                for choice, prob in zip(self.choices, found.probs, strict=True)
            ],
        )


class Level(Lenient):
    label: str
    description: str | None = None


class Score(_Asked):
    type: Literal["score"]
    levels: list[Level] = Field(min_length=1, max_length=MAX_LEVELS)

    def question(self) -> Question:
        levels = [(level.label, level.description) for level in self.levels]
        return Question.score(text_of(self.instructions), levels)

    def answer(self, found: Distribution) -> ScoreDecision:
        return ScoreDecision(
            type="score",
            name=self.name,
            score=found.mean,
            confidence=found.score_confidence,
            probabilities=[
                LevelProbability(value=index, label=level.label, probability=found.probs[index])
                for index, level in enumerate(self.levels)
            ],
        )


class DecisionsRequest(Lenient):
    model: ModelName
    input: Transcript = Field(examples=["My parcel is late."])
    questions: list[Annotated[Predicate | Choice | Score, Field(discriminator="type")]] = Field(
        min_length=1,
        max_length=MAX_QUESTIONS,
        examples=[[{"type": "predicate", "instructions": "This is a complaint."}]],
    )


@router.post(
    OPENAI_PATH,
    response_model=DecisionsResponse,
    responses={"4XX": {"model": OpenAIErrorBody, "description": "A refusal, with its reason."}},
)
async def decisions(body: DecisionsRequest, caller: CurrentCaller) -> Reply:
    """Answers predicate, choice and score questions about an input, as OpenAI's API does."""
    asked = body.questions
    found, stats = await ask(
        caller, body.model, context_of(body.input), [q.question() for q in asked]
    )
    answers = [question.answer(one) for question, one in zip(asked, found, strict=True)]
    return Reply(DecisionsResponse(model=caller.model, answers=answers, usage=_usage(stats)))


def _usage(stats: Stats) -> TokenUsage:
    total = stats.tokens_computed + stats.tokens_cached
    return TokenUsage(
        input_tokens=total,
        input_tokens_details={"cached_tokens": stats.tokens_cached, "cache_write_tokens": 0},
        output_tokens=0,
        output_tokens_details={"reasoning_tokens": 0},
        total_tokens=total,
    )
