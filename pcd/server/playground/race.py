"""The playground's rival: the same model writes the same JSON, one token a pass."""

import json
from collections.abc import Iterable

import attrs
from fastapi import APIRouter
from typing_extensions import TypedDict

from pcd.prompt.context import as_context
from pcd.prompt.tokenizer import ChatTokenizer
from pcd.prompt.wording import question
from pcd.schema.field import Field
from pcd.server.protocols.native import SchemaRequest
from pcd.server.replies import Reply
from pcd.server.route import WorkRoute
from pcd.server.service import CurrentCaller

router = APIRouter(route_class=WorkRoute)

_MOST_TOKENS = 2048
_SPARE_TOKENS_A_FIELD = 3  # For line breaks and indentation.


class GenerateResponse(TypedDict):
    text: str
    truncated: bool
    stats: dict[str, float]


@router.post("/v1/generate", response_model=GenerateResponse)
async def generate(body: SchemaRequest, caller: CurrentCaller) -> Reply:
    """Asks for a schema's JSON by plain generation, to compare with `/v1/decide`."""
    engine, namespace = caller.engine, caller.namespace
    fields = body.resolve(caller)[0].fields.values()
    instructions = _instructions(fields)
    message = f"{instructions}{as_context(body.context).text}\n\nJSON:"
    limit = _token_limit(fields, engine.runtime.prompt.tokenizer)
    # A decision finds its instructions cached, so in fairness this does too.
    await caller.wait(engine.submit_generation(instructions, 1, namespace=namespace))
    reply = await caller.wait(engine.submit_generation(message, limit, namespace=namespace))
    stats = attrs.asdict(reply.stats)
    return Reply(GenerateResponse(text=reply.text, truncated=reply.truncated, stats=stats))


def _instructions(fields: Iterable[Field]) -> str:
    lines = ["Answer about the text below with one line of JSON that has these keys:"]
    for field in fields:
        values = ", ".join(_json(choice.value) for choice in field.options) or field.type
        lines.append(f"{_json(field.name)}: {question(field)} ({values})")
    return "\n".join(lines) + "\n\nText: "


def _token_limit(fields: Iterable[Field], tokenizer: ChatTokenizer) -> int:
    """Enough for the longest valid reply, so that rambling does not count against generation."""
    total = 0
    for field in fields:
        values = [_json(choice.value) for choice in field.options]
        longest = max(values, key=len, default="") if field.is_closed else ", ".join(values)
        total += len(tokenizer.encode(f"{_json(field.name)}: {longest},")) + _SPARE_TOKENS_A_FIELD
        total += field.max_tokens if field.is_open else 0
    return min(total, _MOST_TOKENS)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
