"""The input of OpenAI's Decisions protocol: messages, tool calls and their outputs."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from pcd.server.hosted import Lenient, refusing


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
