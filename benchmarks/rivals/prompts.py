"""The prompts and the grammar of the rivals that we wrote ourselves."""

import json
from collections.abc import Sequence
from typing import Any

import attrs

from benchmarks.rivals.base import Answers, Refusal
from benchmarks.workloads import Question

_SLOT = "\0"
# What the window must hold beside the instructions: a context and the reply.
_ROOM = 1024


@attrs.frozen
class ChatPrompt:
    """Instructions as the system turn, the context as the user's, and the start of the reply."""

    tokenizer: Any
    head: list[int]
    tail: str

    @classmethod
    def build(cls, tokenizer: Any, instructions: str, reply: str, window: int) -> "ChatPrompt":
        chat = [{"role": "system", "content": instructions}, {"role": "user", "content": _SLOT}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        before, after = text.split(_SLOT)
        head = tokenizer.encode(before, add_special_tokens=False, verbose=False)
        if len(head) + _ROOM > window:
            raise Refusal(f"a prompt of {len(head):,} tokens outgrows the window")
        return cls(tokenizer, head, after + reply)

    def rest(self, context: str) -> list[int]:
        """The tokens that follow `head`."""
        return list(self.tokenizer.encode(context + self.tail, add_special_tokens=False))


@attrs.frozen
class JsonTask:
    """Asks for every field in one line of JSON, whose first key is already written."""

    questions: Sequence[Question]

    @property
    def opening(self) -> str:
        return f"{{{json.dumps(self.questions[0].name)}:"

    def prompt(self, tokenizer: Any, window: int) -> ChatPrompt:
        lines = [
            "Reply with one line of JSON about the user's text, with these keys in this order:"
        ]
        for q in self.questions:
            values = "true or false" if q.is_boolean else ", ".join(map(json.dumps, q.lines))
            lines.append(f"{json.dumps(q.name)}: {q.text} ({values})")
        return ChatPrompt.build(tokenizer, "\n".join(lines), self.opening, window)

    def grammar(self) -> str:
        """GBNF for the rest of the reply. It has no optional spaces to waste tokens on."""
        keys = [" ", *(f", {json.dumps(q.name)}: " for q in self.questions[1:])]
        values = [" | ".join(json.dumps(json.dumps(v)) for v in q.values) for q in self.questions]
        pairs = (f"{json.dumps(key)} ({value})" for key, value in zip(keys, values, strict=True))
        return f'root ::= {" ".join(pairs)} "}}"'

    def token_limit(self, tokenizer: Any) -> int:
        """A little more than the longest valid reply, so that rambling is not held against it."""
        longest = {q.name: max(q.values, key=lambda v: len(str(v))) for q in self.questions}
        return len(tokenizer.encode(json.dumps(longest))) + 8

    def parse(self, reply: str) -> Answers:
        """The reply's answers; none if it is not JSON."""
        try:
            return dict(json.JSONDecoder().raw_decode(self.opening + reply)[0])
        except json.JSONDecodeError:
            return {}


def closing_tokens(tokenizer: Any) -> list[int]:
    """The tokens that end a flat JSON object. Stopping at one saves the step to the end token."""
    closing = [token for text, token in tokenizer.get_vocab().items() if "}" in text]
    return [tokenizer.eos_token_id, *closing]
