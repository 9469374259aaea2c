"""OpenAI's Decisions protocol."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, field_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from pcd.output.result import Stats
from pcd.schema.field import as_key
from pcd.server.protocols.hosted import Distribution, Lenient, ModelName, Question, ask, refusing
from pcd.server.replies import OPENAI_PATH, OpenAIErrorBody, Reply
from pcd.server.route import WorkRoute
from pcd.server.service import CurrentCaller
from pcd.server.settings import MAX_LEVELS, MAX_OPTIONS, MAX_QUESTIONS

router = APIRouter(route_class=WorkRoute)


class TextPart(Lenient):
    type: Literal["input_text", "output_text"]
    text: str


class RefusalPart(Lenient):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class JsonPart(Lenient):
    type: Literal["input_json"]
    data: dict[str, Any] | list[dict[str, Any]]

    @property
    def text(self) -> str:
        return json.dumps(self.data, ensure_ascii=False)


def _as_parts(data: Any) -> Any:
    return [{"type": "input_text", "text": data}] if isinstance(data, str) else data


Part = Annotated[
    TextPart | RefusalPart | JsonPart, Field(discriminator="type"), refusing("input_image")
]
Parts = Annotated[list[Part], BeforeValidator(_as_parts, json_schema_input_type=str | list[Part])]


def text_of(parts: Sequence[Part]) -> str:
    return "\n".join(part.text for part in parts)


class Message(Lenient):
    type: Literal["message"] = "message"
    role: Literal["user", "assistant", "system", "developer"]
    content: Parts

    def plain(self) -> dict[str, str]:
        return {"role": self.role, "content": text_of(self.content)}


class Call(Lenient):
    type: Literal["function_call", "custom_tool_call"]
    call_id: str
    name: str
    arguments: str = Field(validation_alias=AliasChoices("arguments", "input"))

    def plain(self) -> dict[str, str]:
        return {"type": self.type, "name": self.name, "arguments": self.arguments}


class CallOutput(Lenient):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: Parts

    def plain(self) -> dict[str, str]:
        return {"type": self.type, "output": text_of(self.output)}


def _typed(data: Any) -> Any:
    return {"type": "message", **data} if isinstance(data, dict) else data


Item = Annotated[Message | Call | CallOutput, Field(discriminator="type"), BeforeValidator(_typed)]


def _as_items(data: Any) -> Any:
    return [{"role": "user", "content": data}] if isinstance(data, str) else data


def _outputs_have_calls(items: list[Item]) -> list[Item]:
    calls = {item.call_id for item in items if isinstance(item, Call)}
    if any(isinstance(item, CallOutput) and item.call_id not in calls for item in items):
        raise PydanticCustomError("value_error", "A tool's output has the call_id of no call")
    return items


Transcript = Annotated[
    list[Item],
    Field(min_length=1),
    BeforeValidator(_as_items, json_schema_input_type=str | list[Item]),
    AfterValidator(_outputs_have_calls),
]


def context_of(items: Sequence[Item]) -> str | list[dict[str, str]]:
    """A user's only message is plain text, whichever way the client wrote it."""
    match items:
        case [Message(role="user", content=parts)]:
            return text_of(parts)
    return [item.plain() for item in items]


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
