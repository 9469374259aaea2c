"""The words that the model reads around a context."""

import json
from collections.abc import Iterable

import attrs

from pcd.field import Field


@attrs.frozen
class Example:
    text: str
    reply: str
    """Questions about the text with their answers, one a line."""


@attrs.frozen
class Wording:
    """The `[prompt]` table. It is the same for every field, so that fields stay independent."""

    instructions: str = "Read the text, then answer each question about it."
    examples: tuple[Example, ...] = (
        Example(
            "The parcel came two days late, but the lamp itself is lovely.",
            "Is the writer asking for a refund? No\n"
            "Does the text mention a delivery? Yes\n"
            "Options: clothing, food, furniture\nWhat kind of product is it? furniture\n",
        ),
        Example(
            "Could you move my dentist appointment to Friday?",
            "Is this a request? Yes\n"
            "Is the writer angry? No\n"
            "Options: book, cancel, reschedule\nWhat does the writer want? reschedule\n",
        ),
    )


def question(field: Field) -> str:
    text = field.description.strip() or (field.label or "").replace("_", " ") or "Which fits best?"
    return text if text.endswith(("?", ".", ":")) else f"{text}:"


def one_line(text: str) -> str:
    """A choice as the model reads and says it. A line break would end it early."""
    return text if text.isprintable() else json.dumps(text, ensure_ascii=False)


def option_list(options: Iterable[tuple[str, str | None]]) -> str:
    """Shows names with their descriptions."""
    pairs = list(options)
    if not any(about for _, about in pairs):
        return "Options: " + ", ".join(name for name, _ in pairs)
    return "Options:\n" + "\n".join(f"{name}: {about}" if about else name for name, about in pairs)
