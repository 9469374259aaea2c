"""Finds the choice that is meant for texts which fit no other."""

import re

from pcd.prompt.wording import words
from pcd.schema.field import Choice, Field

_NAME = re.compile(
    r"others?|misc(ellaneous)?|none of (these|the above)|unknown|unrelated|(some|any)thing else"
    r"|off.topic|out.of.scope",
    re.IGNORECASE,
)
_CUE = re.compile(r"\b(no other|none of|nothing else|anything else)\b", re.IGNORECASE)


def catch_all(field: Field) -> Choice | None:
    """The one choice with a name such as "other", or that a description sets apart as such."""
    if field.type != "enum":
        return None
    named = [c for c in field.options if c.value is None or _NAME.fullmatch(words(c.text))]
    described = [c for c in field.options if _CUE.match(c.description or "")]
    ruled = [c for c in field.options if is_suggested(field, c)]
    return next((found[0] for found in (named, described, ruled) if len(found) == 1), None)


def is_suggested(field: Field, choice: Choice) -> bool:
    """Whether the field's description says to take `choice` when nothing else fits."""
    if choice.text not in field.description:
        return False
    sentences = filter(_CUE.search, re.split(r"(?<=[.?!;])\s", field.description))
    rules = _CUE.sub("", " ".join(sentences))  # "No other" does not name a choice "no".
    return bool(re.search(rf"(?<!\w){re.escape(choice.text)}(?!\w)", rules))
