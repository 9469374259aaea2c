"""Writes a tool's arguments, as one JSON object, so that each sees the ones before it."""

import json
from functools import lru_cache

import attrs

from pcd.decision import Written
from pcd.interop.tools import Tool
from pcd.job import Job
from pcd.runtime import Runtime, Task
from pcd.tokens import Tokens
from pcd.writing.grammar import check_grammar, json_grammar
from pcd.writing.limits import loosen
from pcd.writing.open_field import read_json
from pcd.writing.writer import Writer

# Instruction-tuned models learn tool calls in this form, and fill it in better than a terser one.
_OFFER = (
    "You can call these tools:\n{tool}\n"
    'Reply with one call on one line: {{"name": "tool", "arguments": {{"key": "value"}}}}'
)
_TOOL_LATER = "You call tools on the user's behalf."
# After a longer context the tool comes last, so that all tools share one cached transcript.
_SHORT_CONTEXT_TOKENS = 512


@attrs.frozen
class _Layout:
    before: Tokens
    after: Tokens


@attrs.frozen
class _CompiledTool:
    grammar: str
    first: _Layout
    last: _Layout


class ArgumentWriter:
    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._tokenizer, self._writer = runtime.prompt.tokenizer, writer
        self._temperature = runtime.config.engine.temperature
        self._compiled = lru_cache(maxsize=1024)(self._compile)

    def write(self, tool: Tool, task: Task, max_tokens: int) -> Job[Written]:
        compiled = self._compiled(tool)
        layout = compiled.first if len(task.tokens) <= _SHORT_CONTEXT_TOKENS else compiled.last
        prompt = layout.before + task.tokens + layout.after
        cursor = self._writer.vocabulary.start(compiled.grammar)
        text = yield from self._writer.write(
            task, prompt, cursor, max_tokens, self._temperature, tool.name
        )
        return read_json(text, tool.parameters)

    def _compile(self, tool: Tool) -> _CompiledTool:
        grammar = json_grammar(loosen(tool.parameters), end="}")
        check_grammar(grammar, f"tools.{tool.name}")
        definition = {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
        }
        # The grammar already forbids other keys, so the model need not read that it does.
        shown = _dump(definition).replace(', "additionalProperties": false', "")
        offer, encode = _OFFER.format(tool=shown), self._tokenizer.encode
        opening = encode(f'{{"name": {_dump(tool.name)}, "arguments":')
        before, after = self._tokenizer.chat(offer, ())
        shared, _ = self._tokenizer.chat(_TOOL_LATER, ())
        return _CompiledTool(
            grammar,
            _Layout(before, after + opening),
            _Layout(shared, encode(f"\n\n{offer}") + after + opening),
        )


def _dump(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)
