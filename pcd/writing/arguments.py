"""Writes a tool's arguments, as one JSON object, so that each sees the ones before it."""

from functools import lru_cache

from pcd.decision import Written
from pcd.interop.tools import Tool
from pcd.job import Job
from pcd.runtime import Runtime, Task
from pcd.tokens import Tokens
from pcd.writing.grammar import check_grammar, json_grammar
from pcd.writing.limits import loosen
from pcd.writing.open_field import read_json
from pcd.writing.outline import outline
from pcd.writing.writer import Writer

# A request up to this long always follows the tool's text, as in the examples.
_SHORT_REQUEST_TOKENS = 256


class ArgumentWriter:
    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._runtime, self._writer = runtime, writer
        self._prompt = writer.prompt(runtime.config.call_prompt)
        self._compiled = lru_cache(maxsize=1024)(self._compile)

    def write(self, tool: Tool, task: Task, max_tokens: int) -> Job[Written]:
        signature, grammar = self._compiled(tool)
        encode = self._runtime.prompt.tokenizer.encode
        request = encode("Request:") + (
            task.tokens if task.context.kind == "messages" else encode(f" {task.context.text}")
        )
        # The longer part goes first, to be cached: a tool's text, or a transcript that grows.
        tool_first = len(request) <= max(len(signature), _SHORT_REQUEST_TOKENS)
        body = signature + request if tool_first else request + encode("\n") + signature
        prompt = self._prompt.stem(body) + self._prompt.opener
        cursor = self._writer.vocabulary.start(grammar)
        temperature = self._runtime.config.engine.temperature
        text = yield from self._writer.write(
            task, prompt, cursor, max_tokens, temperature, tool.name
        )
        return read_json(text, tool.parameters)

    def _compile(self, tool: Tool) -> tuple[Tokens, str]:
        grammar = json_grammar(loosen(tool.parameters))
        check_grammar(grammar, f"tools.{tool.name}")
        lines = [f"Tool {tool.name}: {tool.description}", *outline(tool.parameters)]
        return self._runtime.prompt.tokenizer.encode("\n".join(lines) + "\n"), grammar
