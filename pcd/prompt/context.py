"""What a decision is about: text, JSON-like data or chat messages, rendered as plain text."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID

import attrs

from pcd.errors import ContextError, TooLongError, first_line

MAX_CHARACTERS = 16_000_000

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CALLS = ("function_call", "custom_tool_call", "tool_use", "function")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_result")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "input_file", "file", "document")
_BODIES = ("content", "tool_calls", "function_call", "refusal", "arguments", "input", "output")
_BOOKKEEPING = ("role", "type", "id", "call_id", "tool_call_id", "status")


@attrs.frozen(eq=False)
class Context:
    original: Any
    """The very object that the caller passed."""
    kind: Literal["text", "data", "messages"]
    parts: tuple[str, ...]
    """One part a message, so that a transcript that grows keeps its earlier tokens."""

    @property
    def text(self) -> str:
        return "".join(self.parts)


def as_context(source: object) -> Context:
    """Renders `source` now, so that the caller is free to change it afterwards."""
    if isinstance(source, Context):
        return source
    if source is None or isinstance(source, bytes | bytearray):
        raise ContextError(
            f"a context is text, JSON-like data or chat messages, not {type(source).__name__}"
        )
    try:
        context = _render(source)
    except RecursionError:
        raise ContextError("the context is nested too deeply") from None
    except (TypeError, ValueError) as error:
        raise ContextError(f"the context is not JSON-like: {first_line(error)}") from None
    if (size := sum(map(len, context.parts))) > MAX_CHARACTERS:
        raise TooLongError(f"the context has {size:,} characters; the limit is {MAX_CHARACTERS:,}")
    return attrs.evolve(context, parts=tuple(map(well_formed, context.parts)))


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and tokenizers refuse."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def indented(text: str) -> str:
    """Only a real turn or section starts at the margin, so that no text can pose as the next."""
    return "\n  ".join(text.splitlines())


def _render(source: object) -> Context:
    if isinstance(source, str):
        return Context(source, "text", (source,))
    if isinstance(source, list | tuple) and source:
        items: list[Any] = [item if isinstance(item, _JSON) else _plain(item) for item in source]
        if all(map(_is_message, items)):
            return Context(source, "messages", tuple(map(_message, items)))
    return Context(source, "data", (_json(source),))


def _is_message(item: object) -> bool:
    """A record that merely has a role or a type is data, and must lose none of its keys."""
    if not isinstance(item, Mapping) or item.keys().isdisjoint(_BODIES):
        return False
    if "role" in item:
        return item["role"] in _ROLES
    return item.get("type") in (*_CALLS, *_RESULTS)


def _message(message: Mapping[str, Any]) -> str:
    if "role" in message:
        role = message["role"]
        body = "\n".join(
            _content(value) if key in ("content", "tool_calls") else f"{key}: {_content(value)}"
            for key, value in message.items()
            if key not in _BOOKKEEPING and value not in (None, "", [])
        )
    else:
        role, body = "assistant" if message["type"] in _CALLS else "tool", _content(message)
    return f"{role}: {indented(body)}\n"


def _content(content: Any) -> str:
    """Renders content in the forms of the OpenAI and Anthropic chat protocols."""
    if not isinstance(content, _JSON):
        content = _plain(content)
    if isinstance(content, str):
        return content
    if isinstance(content, Sequence):
        return "\n".join(map(_content, content))
    kind = content.get("type") if isinstance(content, Mapping) else None
    if kind in _MEDIA:
        raise ContextError(f"a message has a part of type {kind}; only text can be read")
    if kind in ("text", "input_text", "output_text") and "text" in content:
        return _content(content["text"])
    if kind in _CALLS and isinstance(call := content.get("function", content), Mapping):
        arguments = call.get("arguments", call.get("input", ""))
        shown = arguments if isinstance(arguments, str) else _json(arguments)
        return f"calls {call.get('name')}({shown})"
    if kind in _RESULTS:
        failed = "error: " if content.get("is_error") else ""
        return failed + _content(content.get("output", content.get("content", "")))
    return _json(content)


_JSON = (str, int, float, type(None), list, tuple, dict)


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, default=_plain)


def _plain(item: Any) -> Any:
    """The JSON form of the objects that applications commonly hold."""
    if isinstance(item, Mapping):
        return dict(item)
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, date | time | Decimal | PurePath | UUID):
        return str(item)
    if isinstance(item, set | frozenset):
        return sorted(item, key=_json)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if attrs.has(type(item)):
        return attrs.asdict(item, recurse=False)
    if callable(dump := getattr(item, "model_dump", None)):  # Pydantic, and so most LLM clients.
        return dump(exclude_none=True)
    if callable(tolist := getattr(item, "tolist", None)):  # Numpy's arrays and scalars.
        return tolist()
    raise TypeError(f"it holds a {type(item).__name__}")
