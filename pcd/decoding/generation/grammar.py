"""Which tokens may come next, by llguidance."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from pcd.errors import SchemaError
from pcd.prompt.tokenizer import ChatTokenizer
from pcd.tokens import Mask, Tokens

# The spacing of `json.dumps`, which models know best. With no other, syntax can be forced.
_JSON_STYLE = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
# The default allowance is too small for the spans of a long context.
_LIMITS = LLParserLimits(initial_lexer_fuel=20_000_000, max_grammar_size=5_000_000)
# A span starts and ends between words. Scripts without spaces are cut between characters.
_SPAN_UNIT = re.compile(r"\d+|[^\W\d_\u0e00-\u109f\u2e80-\ud7ff]+|.", re.DOTALL)
# An escape, a class of characters, or one character.
_PATTERN_UNIT = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def json_grammar(shape: Mapping[str, Any], optional: bool = False, end: str = "\n") -> str:
    """A space, then JSON that fits `shape` or null if it is `optional`, then `end`."""
    value = '(value | "null")' if optional else "value"
    schema = json.dumps({**shape, "x-guidance": _JSON_STYLE}, default=str)
    return f'start: " " {value} {json.dumps(end)}\nvalue: %json {schema}'


def span_grammar(text: str, shape: Mapping[str, Any], optional: bool) -> str:
    """One line with a span of `text` that fits a string's `shape`, in quotes but unescaped."""
    least, most = max(1, shape.get("minLength", 1)), shape.get("maxLength", "")
    rules = ["SPAN", f"/(?s:.{{{least},{most}}})/", r"/\S((?s:.*)\S)?/"]
    if pattern := shape.get("pattern"):
        rules.append(f"/{_whole_match(pattern)}/")
    span = " & ".join(rules)
    value = '(VALUE | "null\\n")' if optional else "VALUE"
    chunks = json.dumps({"substring_chunks": _SPAN_UNIT.findall(text)})
    # The line break is part of the terminal, since a span may itself hold quotes.
    return f'start: " " {value}\nVALUE: "\\"" ({span}) "\\"\\n"\nSPAN: %regex {chunks}'


def _whole_match(pattern: str) -> str:
    """A JSON Schema pattern, which searches, as a terminal, which matches whole."""
    pattern = re.sub(r"\\.|/", lambda found: found[0].replace("/", "\\/")[-2:], pattern)
    branches: list[list[str]] = [[]]
    depth = 0
    for unit in _PATTERN_UNIT.findall(pattern.replace("\n", "\\n")):
        depth += (unit == "(") - (unit == ")")
        if unit == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(unit)
    return "|".join(map(_whole_branch, branches))


def _whole_branch(units: list[str]) -> str:
    """Each branch of a pattern has anchors of its own."""
    units = units[1:] if units[:1] == ["^"] else ["(?s:.*)", *units]
    return "".join(units[:-1] if units[-1:] == ["$"] else [*units, "(?s:.*)"])


def check_grammar(grammar: str, where: str) -> None:
    if problem := LLMatcher.validate_grammar(grammar, limits=_LIMITS):
        raise SchemaError(f"{where}: {_reason(problem)}")


def _reason(problem: str) -> str:
    """The cause alone. llguidance adds the place in a grammar that the user never saw."""
    lines = [line for line in problem.splitlines() if not re.match(r"\s*(\d+ \||[|\s^]*$)", line)]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(" ".join(lines).split()))[:300]


class Vocabulary:
    def __init__(self, tokenizer: ChatTokenizer) -> None:
        from llguidance.hf import from_tokenizer  # It imports transformers.

        self.tokenizer = tokenizer
        self.table: LLTokenizer = from_tokenizer(tokenizer.stock)
        self.is_text = np.ones(self.table.vocab_size, dtype=bool)
        self.is_text[list(tokenizer.control)] = False

    def start(self, grammar: str) -> "GrammarMatcher":
        return GrammarMatcher(self, LLMatcher(self.table, grammar, log_level=0, limits=_LIMITS))

    def text(self, tokens: Tokens) -> str:
        return self.table.decode_str(list(tokens))


class GrammarMatcher:
    """A place in a grammar."""

    def __init__(self, vocabulary: Vocabulary, matcher: LLMatcher) -> None:
        self._vocabulary, self._matcher = vocabulary, matcher

    @property
    def done(self) -> bool:
        return self._matcher.is_accepting()

    def copy(self) -> "GrammarMatcher":
        return GrammarMatcher(self._vocabulary, self._matcher.deep_copy())

    def allowed(self) -> Mask:
        bias = np.frombuffer(self._matcher.compute_logit_bias(), dtype=np.uint8)
        mask: Mask = (bias > 0) & self._vocabulary.is_text
        return mask

    def take(self, token: int) -> bool:
        """Moves past `token`, if it is allowed."""
        is_text = self._vocabulary.is_text
        return (
            token < len(is_text)
            and is_text[token]
            and bool(self._matcher.try_consume_tokens([token]))
        )

    def take_forced(self) -> Tokens:
        """Moves past the tokens that leave the model no choice."""
        forced: list[int] = []
        for token in self._matcher.compute_ff_tokens():
            if not self.take(token):
                break
            forced.append(token)
        return tuple(forced)

    def likely(self) -> Tokens:
        """Text that must come next, but whose last token could merge with what follows it."""
        return self._vocabulary.tokenizer.encode(
            self._matcher.compute_ff_bytes().decode(errors="ignore")
        )
