"""Requests with tools and the right call, and the rule by which a call is exactly right."""

import json
import re
from collections.abc import Mapping
from typing import Any

import attrs

from benchmarks.workloads import DATA

FILE = DATA / "bfcl_calls" / "test.jsonl"

Reply = tuple[str | None, Any]
"""A tool's name, and its arguments."""


@attrs.frozen
class ToolRow:
    context: str
    tools: list[dict[str, Any]]
    answer: Mapping[str, Any]

    def is_right(self, reply: Reply) -> bool:
        name, arguments = reply
        return name == self.answer["name"] and _matches(arguments, self.answer["arguments"])


def read() -> list[ToolRow]:
    return [ToolRow(**json.loads(line)) for line in FILE.read_text(encoding="utf-8").splitlines()]


def _matches(found: Any, wanted: Any) -> bool:
    """An object maps each key to its acceptable values, of which "" stands for leaving it out."""
    if isinstance(wanted, dict):
        return (
            isinstance(found, dict)
            and found.keys() <= wanted.keys()
            and all(
                any(_matches(found[key], option) for option in options)
                if key in found
                else "" in options
                for key, options in wanted.items()
            )
        )
    if isinstance(wanted, list):
        return (
            isinstance(found, list)
            and len(found) == len(wanted)
            and all(map(_matches, found, wanted))
        )
    if isinstance(wanted, str):
        return isinstance(found, str) and _loosely(found) == _loosely(wanted)
    return isinstance(found, bool) == isinstance(wanted, bool) and found == wanted


def _loosely(text: str) -> str:
    """The set's own checker ignores letter case, spaces and some punctuation."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower()
