"""The user's turn asks each question after the text, as an instruction-tuned model expects."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase

from pcd.formats.sections import as_sections
from pcd.prompt.context import Context
from pcd.prompt.wording import QUESTION_MARKS, Example, Wording, meanings, question, topic
from pcd.proposers.asking import Question
from pcd.proposers.base import Proposal
from pcd.schema.field import Field

_FRAME = ("<text>\n", "\n</text>\n\n")
_NAME_ONE = "Answer with one option."
# A longer list is shown once, where it can be cached.
_MOST_LETTERS = 20
_FLAG_BIAS = -1.0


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
    """A list is read twice: lettered, and by name in reverse. Their biases largely cancel."""

    wording = _read_wording()
    frame = _FRAME
    neutral = "N/A"

    def show(self, context: Context) -> Context:
        return as_sections(context)

    def yes_bias(self, context: Context) -> float:
        """A question about one message alone is mostly a flag, and a flag is seldom true."""
        alone = context.kind != "data" and "\n" not in context.text.strip()
        return _FLAG_BIAS if alone else 0.0

    def ask(self, field: Field, proposal: Proposal) -> Sequence[Question]:
        names, asked = [candidate.texts for candidate in proposal.candidates], question(field)
        options = [
            f"{name}: {' '.join(about.split())}" if about else name
            for name, about in proposal.options
        ]
        if proposal.lead is not None or proposal.tail is not None:
            return [_in_own_words(proposal, asked, options)]
        if proposal.is_yes_or_no:
            turn = f"{meanings(field)}\n{_yes_or_no(_as_question(field))}".lstrip()
            return [Question(names, turn=turn, contrast=proposal.contrast)]
        if len(options) > _MOST_LETTERS:
            return [
                Question(names, _listed(asked, *options), _NAME_ONE, contrast=proposal.contrast)
            ]
        letters = [[letter] for letter in ascii_uppercase[: len(options)]]
        contrast = proposal.contrast
        return [
            Question(letters, turn=_lettered(asked, *options), weight=0.5, contrast=contrast),
            Question(names, turn=_named(asked, *options[::-1]), weight=0.5, contrast=contrast),
        ]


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
        return Question(names, lead, f"{asked} {_NAME_ONE}", contrast=proposal.contrast)
    return Question(
        names, lead, _NAME_ONE, proposal.tail, proposal.separator, contrast=proposal.contrast
    )
