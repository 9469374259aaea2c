"""TypeSafe's System One protocol."""

from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter
from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from pcd.server.body import TEXT_ONLY
from pcd.server.protocols.hosted import (
    Distribution,
    Lenient,
    ModelName,
    Question,
    as_text,
    ask,
    refusing,
)
from pcd.server.replies import Reply
from pcd.server.route import WorkRoute
from pcd.server.service import CurrentCaller
from pcd.server.settings import MAX_LEVELS, MAX_OPTIONS, MAX_QUESTIONS

router = APIRouter(route_class=WorkRoute)


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        raise PydanticCustomError("content_type", "Input should be a string, an object or an array")
    return value


def _no_assets(value: Any) -> None:
    if value is not None:
        raise PydanticCustomError("unsupported", f"assets are images, and {TEXT_ONLY}")


Content = Annotated[
    Any, AfterValidator(_content), WithJsonSchema({"type": ["string", "object", "array"]})
]
# Any JSON will do, as langchain-typesafe lets numbers and booleans through.
Description = Any


class NoulAnswer(TypedDict):
    type: Literal["noul"]
    noul: float


class ChoiceAnswer(TypedDict):
    type: Literal["choice"]
    choice: str
    confidence: float
    probabilities: dict[str, float]


class ScoreAnswer(TypedDict):
    type: Literal["score"]
    score: float
    confidence: float
    probabilities: dict[str, float]
    legend: dict[str, Any]


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int


class SystemOneResponse(TypedDict):
    model: str
    answers: dict[str, NoulAnswer | ChoiceAnswer | ScoreAnswer]
    usage: Usage


class NoulCriteria(Lenient):
    true: Description = None
    false: Description = None


class NoulQuestion(Lenient):
    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["instructions"]}, {"required": ["criteria"]}]}
    )

    type: Literal["noul"]
    instructions: Description = None
    criteria: NoulCriteria | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.instructions is None and self.criteria in (None, NoulCriteria()):
            raise PydanticCustomError("missing", "A noul needs instructions or a criterion")
        return self

    def question(self) -> Question:
        criteria = self.criteria or NoulCriteria()
        return Question.yes_or_no(*map(as_text, (self.instructions, criteria.true, criteria.false)))

    def answer(self, found: Distribution) -> NoulAnswer:
        return NoulAnswer(type="noul", noul=found.probs[0])


class ChoiceQuestion(Lenient):
    type: Literal["choice"]
    instructions: Description = None
    criteria: dict[str, Description] = Field(min_length=1, max_length=MAX_OPTIONS)

    def question(self) -> Question:
        options = [(name, as_text(about) or None) for name, about in self.criteria.items()]
        return Question.choice(as_text(self.instructions), options)

    def answer(self, found: Distribution) -> ChoiceAnswer:
        return ChoiceAnswer(
            type="choice",
            choice=list(self.criteria)[found.best],
            confidence=found.choice_confidence,
            probabilities=dict(zip(self.criteria, found.probs, strict=True)),
        )


class ScoreQuestion(Lenient):
    type: Literal["score"]
    instructions: Description = None
    criteria: list[Content] = Field(min_length=1, max_length=MAX_LEVELS)

    def question(self) -> Question:
        levels = [(as_text(level).replace("\n", "; "), None) for level in self.criteria]
        return Question.score(as_text(self.instructions), levels)

    def answer(self, found: Distribution) -> ScoreAnswer:
        return ScoreAnswer(
            type="score",
            score=found.mean,
            confidence=found.score_confidence,
            probabilities={str(index): prob for index, prob in enumerate(found.probs)},
            legend={str(index): level for index, level in enumerate(self.criteria)},
        )


AnyQuestion = Annotated[
    NoulQuestion | ChoiceQuestion | ScoreQuestion, Field(discriminator="type"), refusing("box")
]


class SystemOneRequest(Lenient):
    model: ModelName
    state: Content = Field(examples=["My parcel is late."])
    questions: dict[str, AnyQuestion] = Field(
        min_length=1,
        max_length=MAX_QUESTIONS,
        examples=[{"complaint": {"type": "noul", "instructions": "Is this a complaint?"}}],
    )
    assets: Annotated[Any, AfterValidator(_no_assets), WithJsonSchema({"type": "null"})] = None


@router.post("/v1/systemone", response_model=SystemOneResponse)
async def system_one(body: SystemOneRequest, caller: CurrentCaller) -> Reply:
    """Answers yes/no, choice and score questions about a state, as TypeSafe's API does."""
    asked = body.questions
    found, stats = await ask(caller, body.model, body.state, [q.question() for q in asked.values()])
    answers = {name: asked[name].answer(one) for name, one in zip(asked, found, strict=True)}
    usage = Usage(input_tokens=stats.tokens_computed + stats.tokens_cached, output_tokens=0)
    return Reply(SystemOneResponse(model=caller.model, answers=answers, usage=usage))
