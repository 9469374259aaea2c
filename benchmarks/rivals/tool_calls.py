"""The model writes a whole tool call: freely, or under a grammar."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from llguidance import LLMatcher, hf

from benchmarks.rivals import stock
from benchmarks.rivals.autoregressive import decode_under
from benchmarks.rivals.prompts import ChatPrompt
from benchmarks.settings import Model
from benchmarks.tool_rows import Reply

Caller = Callable[[str], Reply]

_OPENING = '{"name":'
_MAX_TOKENS = 200
_STYLE = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


class StockCaller:
    """`free` and `constrained` prefill the tool list once, and keep it in the KV cache."""

    def __init__(self, model: Model) -> None:
        self._stock = stock.load(model)
        tokenizer = self._stock.tokenizer
        self._vocabulary = hf.from_tokenizer(tokenizer)
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        self._stops = [tokenizer.eos_token_id, *(i for i, text in enumerate(texts) if "\n" in text)]

    def free(self, tools: Sequence[Any]) -> Caller:
        prompt = self._prompt(tools, _OPENING)
        cache = self._stock.prefill(prompt.head)

        def call(context: str) -> Reply:
            reply = self._stock.generate(
                cache, prompt.head, prompt.rest(context), self._stops, _MAX_TOKENS
            )
            self._stock.rewind(cache, len(prompt.head))
            return _parse(_OPENING + self._stock.tokenizer.decode(reply))

        return call

    def constrained(self, tools: Sequence[Any]) -> Caller:
        prompt = self._prompt(tools, "")
        cache = self._stock.prefill(prompt.head)
        schema = {"anyOf": [_call_schema(tool) for tool in tools]}
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_STYLE)

        def call(context: str) -> Reply:
            matcher = LLMatcher(self._vocabulary, grammar)
            reply = decode_under(matcher, self._stock, cache, prompt.rest(context), _MAX_TOKENS)
            self._stock.rewind(cache, len(prompt.head))
            return _parse(self._stock.tokenizer.decode(reply))

        return call

    def _prompt(self, tools: Sequence[Any], opening: str) -> ChatPrompt:
        instructions = "\n".join(
            [
                "You can call these tools:",
                *map(json.dumps, tools),
                'Reply with one call on one line: {"name": "tool", "arguments": {"key": "value"}}',
            ]
        )
        return ChatPrompt.build(self._stock.tokenizer, instructions, opening, self._stock.window)


def _call_schema(tool: Any) -> dict[str, Any]:
    closed = {"additionalProperties": False}
    members = {"name": {"const": tool["name"]}, "arguments": tool["parameters"] | closed}
    return {"type": "object", "properties": members, "required": list(members), **closed}


def _parse(text: str) -> Reply:
    try:
        call, _ = json.JSONDecoder().raw_decode(text)
    except ValueError:
        return None, None
    return call.get("name"), call.get("arguments")
