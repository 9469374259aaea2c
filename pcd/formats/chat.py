"""The user's turn asks each question after the text, as an instruction-tuned model expects."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase

import attrs
import numpy as np

from pcd.formats.sections import as_sections
from pcd.prompt.context import Context
from pcd.prompt.wording import QUESTION_MARKS, Example, Wording, meanings, question, topic
from pcd.proposers.asking import Question
from pcd.proposers.base import Proposal
from pcd.schema.field import Field

_FRAME = ("<text>\n", "\n</text>\n\n")
_NAME_ONE = "Answer with one option."
# A longer list, or longer descriptions, are shown once, where they can be cached.
_MOST_LETTERS = 20
_TWICE_READ_CHARACTERS = 400
# A question about one message alone is mostly a flag, and a flag is seldom true.
_FLAG_BIAS = -1.0
# A model takes the ends of a scale more readily than people do.
_END_BIAS = -1.0
# Among a few near choices, it is slow to say that none fits.
_OTHER_BIAS = 2.0


def _yes_or_no(asked: str) -> str:
    return f"{asked} Answer Yes or No."


def _lettered(asked: str, *options: str) -> str:
    lines = (f"{letter}. {text}" for letter, text in zip(ascii_uppercase, options, strict=False))
    return "\n".join([asked, *lines, "Answer with the letter."])


def _listed(asked: str, *options: str) -> str:
    return "".join(f"{line}\n" for line in (asked, *(f"- {text}" for text in options)))


def _named(asked: str, *options: str) -> str:
    return _listed(asked, *options) + _NAME_ONE


def _example(
    text: str, question: str, answer: str, letters: Sequence[str] = (), names: Sequence[str] = ()
) -> Example:
    ask = _lettered if letters else _named if names else _yes_or_no
    return Example(text.join(_FRAME) + ask(question, *letters, *names), answer)


def _read_wording() -> Wording:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return Wording(table["instructions"], tuple(_example(**each) for each in table["examples"]))


class ChatFormat:
    """A short list is read twice: lettered, and by name in reverse. Their biases largely cancel."""

    wording = _read_wording()
    frame = _FRAME
    neutral = "N/A"

    def show(self, context: Context) -> Context:
        return as_sections(context)

    def bias(self, proposal: Proposal, context: Context) -> Sequence[float] | None:
        if proposal.layout == "score":
            return list(_END_BIAS * np.linspace(-1, 1, len(proposal.candidates)) ** 2)
        if proposal.layout == "shortlist":
            return [_OTHER_BIAS * (name == "other") for name, _ in proposal.options]
        if proposal.layout == "boolean" and context.kind != "data":
            return None if "\n" in context.text.strip() else (_FLAG_BIAS, 0.0)
        return None

    def ask(self, field: Field, proposal: Proposal) -> Sequence[Question]:
        # The built-in contrast of long lists gains nothing here.
        contrast = 0.0 if proposal.layout == "long_enum" else proposal.contrast
        questions = _questions(field, proposal)
        return [attrs.evolve(q, weight=1 / len(questions), contrast=contrast) for q in questions]


def _questions(field: Field, proposal: Proposal) -> list[Question]:
    names, asked = [candidate.texts for candidate in proposal.candidates], question(field)
    options = [
        f"{name}: {' '.join(about.split())}" if about else name for name, about in proposal.options
    ]
    if proposal.lead is not None or proposal.tail is not None:
        return [_in_own_words(proposal, asked, options)]
    if proposal.is_yes_or_no:
        return [
            Question(names, turn=f"{meanings(field)}\n{_yes_or_no(_as_question(field))}".lstrip())
        ]
    if len(options) > _MOST_LETTERS:
        return [Question(names, _listed("Options:", *options), f"{asked} {_NAME_ONE}")]
    backwards = Question(names, turn=_named(asked, *reversed(options)))
    # A letter could stand for two choices, or part two that read alike.
    has_letter = any(len(name) == 1 and name.isalpha() for name, _ in proposal.options)
    if has_letter or len(set(options)) < len(options):
        return [backwards]
    letters = [[letter] for letter in ascii_uppercase[: len(options)]]
    lettered = Question(letters, turn=_lettered(asked, *options))
    if proposal.layout == "shortlist":  # Beside the embedder's vote, a second reading adds nothing.
        return [lettered]
    if sum(len(about or "") for _, about in proposal.options) > _TWICE_READ_CHARACTERS:
        bare = [texts[0] for texts in reversed(names)]
        return [Question(names, _listed("Options:", *options), _named(asked, *bare))]
    return [lettered, backwards]


def _as_question(field: Field) -> str:
    text = topic(field) or "Is this true?"
    text = text[0].upper() + text[1:]
    return (
        text
        if any(mark in text for mark in QUESTION_MARKS)
        else f"Is this true? {text.rstrip('.:!')}."
    )


def _in_own_words(proposal: Proposal, asked: str, options: Sequence[str]) -> Question:
    """A proposer's lead takes the place of the list, and its tail starts the reply."""
    lead = _listed(asked, *options) if proposal.lead is None else f"{proposal.lead}\n".lstrip()
    names = [candidate.texts for candidate in proposal.candidates]
    if proposal.tail is None:
        return Question(names, lead, f"{asked} {_NAME_ONE}")
    return Question(names, lead, _NAME_ONE, proposal.tail, proposal.separator)
