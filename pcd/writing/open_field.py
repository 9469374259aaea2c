"""Answers a field whose value the model writes: a string, a number, an array or any JSON."""

import json
import re

from pcd.decision import Answer, Written
from pcd.field import Field
from pcd.job import Job
from pcd.runtime import Runtime, Task
from pcd.shapes import shape_of
from pcd.wording import question
from pcd.writing.grammar import check_grammar, json_grammar, span_grammar
from pcd.writing.limits import Shape, loosen, tighten
from pcd.writing.outline import kind_of, outline
from pcd.writing.writer import Text, Writer


class OpenField:
    def __init__(self, field: Field, runtime: Runtime, writer: Writer) -> None:
        self.names = [field.name]
        self._field, self._writer = field, writer
        self._prompt = writer.prompt
        self._temperature = field.temperature or runtime.config.engine.temperature
        self._shape = shape_of(field)
        self._loose = loosen(self._shape)
        check_grammar(self._grammar("any text"), f"fields.{field.name}")
        self._tail = self._prompt.opener + self._prompt.tokenizer.encode(_tail(field, self._shape))

    def solve(self, task: Task) -> Job[dict[str, Answer]]:
        field = self._field
        cursor = self._writer.vocabulary.start(self._grammar(task.context.text))
        prompt = self._prompt.stem(task.tokens) + self._tail
        text = yield from self._writer.write(
            task, prompt, cursor, field.max_tokens, self._temperature, field.name
        )
        return {field.name: Answer({}, written=self._read(text, task.context.text))}

    def _grammar(self, context: str) -> str:
        if self._field.extract:
            return span_grammar(context, self._loose, optional=not self._field.required)
        return json_grammar(self._loose, optional=not self._field.required)

    def _read(self, text: Text, context: str) -> Written | None:
        if text.whole and text.text.strip() == "null":
            return Written(None, text.prob)
        if not self._field.extract:
            return read_json(text, self._shape)
        span = text.text.partition('"')[2].removesuffix('"\n')
        if text.stuck and not span:  # No span fits the field's limits.
            return None
        span, whole = tighten(span, self._shape)
        offsets = _find(span, context) if span else None
        return Written(span, text.prob, not (whole and text.whole), offsets)


def read_json(text: Text, shape: Shape) -> Written:
    """Reads what was written under `json_grammar`, whose last character only ends it."""
    if not text.whole:
        return Written(text.text.strip(), text.prob, truncated=True)
    value, whole = tighten(json.loads(text.text[:-1]), shape)
    return Written(value, text.prob, truncated=not whole)


def _find(span: str, text: str) -> tuple[int, int] | None:
    """The first occurrence, by preference one that is not inside a longer word."""
    found = re.search(rf"(?<!\w){re.escape(span)}(?!\w)", text) or re.search(re.escape(span), text)
    return found.span() if found else None


def _tail(field: Field, shape: Shape) -> str:
    is_plain = shape.get("type") in ("string", "integer", "number") and "format" not in shape
    hint = "" if is_plain else f" ({kind_of(shape)})"
    return "\n".join([*outline(shape), question(field) + hint])
