"""The model's tokenizer and chat format, with users' text kept apart from control tokens."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from pcd.errors import ModelError, first_line
from pcd.prompt.context import well_formed
from pcd.tokens import Tokens

_SLOT = "\ue000{}\ue001"
_ANY_SLOT = re.compile(_SLOT.format(r"\d+"))
# Some templates write today's date, which would change the answers overnight.
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TEMPLATE_DATE = date(2025, 1, 1)


class ChatTokenizer:
    def __init__(self, stock: Any) -> None:
        """`stock` is a fast tokenizer of transformers."""
        self.stock = stock
        self._plain = _without_added_tokens(stock.backend_tokenizer)
        added = stock.added_tokens_decoder.items()
        self.control = frozenset(
            token
            for token, about in added
            if about.special or re.fullmatch(r"<.+>|\[.+\]", about.content)
        ) - {stock.unk_token_id}
        """The tokens that no text may become."""

    @cached_property
    def end(self) -> int:
        """The token that ends a turn, which in some models is not the one that ends a text."""
        closing = self.chat("", ())[1]
        ends = (token for token in closing[:1] if token in self.control)
        return int(next(ends, self.stock.eos_token_id))

    @classmethod
    def load(cls, folder: Path) -> "ChatTokenizer":
        from transformers import AutoTokenizer

        try:
            return cls(AutoTokenizer.from_pretrained(folder, trust_remote_code=False))
        except Exception as error:
            raise ModelError(
                f"cannot load the tokenizer in {folder}: {first_line(error)}"
            ) from error

    def encode(self, text: str) -> Tokens:
        """Plain text, whatever it spells."""
        tokens = tuple(self._plain.encode(well_formed(text), add_special_tokens=False).ids)
        if self.control.isdisjoint(tokens):
            return tokens
        # Some vocabularies can reach a control token by merges. Its halves cannot.
        return tuple(part for token in tokens for part in self._defuse(token))

    def extend(self, tokens: Tokens, text: str) -> Tokens:
        """Appends `text` in the tokens that it would have if all were encoded as one.

        A line break that ends the one and starts the other is written once.
        """
        if not text:
            return tokens
        if self.encode(last := self.decode(tokens[-1:])) == tokens[-1:]:
            tokens, text = (
                tokens[:-1],
                last + (text.removeprefix("\n") if last[-1:] == "\n" else text),
            )
        # Some tokenizers split line breaks in another way at the very end of a text.
        *before_a_word, word = self.encode(f"{text}A")
        return tokens + (tuple(before_a_word) if (word,) == self.encode("A") else self.encode(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.stock.backend_tokenizer.decode(list(tokens), skip_special_tokens=False))

    def chat(self, system: str, turns: Sequence[str]) -> tuple[Tokens, Tokens]:
        """The tokens before and after the text of a last user turn, up to the model's reply.

        `turns` are the earlier ones: user, assistant, user, assistant and so on.
        """
        roles = ["user", "assistant"] * (len(turns) // 2) + ["user"]
        texts = [system, *turns]
        frame = self._frame(["system", *roles])
        if frame is None:  # There is no system role, so the first user turn opens with it.
            frame = self._frame(roles)
            if frame is None:
                raise ModelError("the model's chat template does not show users' messages")
            frame.insert(1, "\n\n")
        pieces = [tuple(self.stock.encode(piece, add_special_tokens=False)) for piece in frame]
        before = pieces[0]
        for text, piece in zip(texts, pieces[1:-1], strict=True):
            before += self.encode(text) + piece
        return before, pieces[-1]

    def _frame(self, roles: list[str]) -> list[str] | None:
        """What the template writes around messages, or None if it refuses or drops one."""
        from jinja2 import TemplateError

        slots = [_SLOT.format(i) for i in range(len(roles))]
        if self.stock.chat_template is None:
            lines = [f"{role.title()}: {slot}\n" for role, slot in zip(roles, slots, strict=True)]
            return _ANY_SLOT.split(f"{self.stock.bos_token or ''}{''.join(lines)}Assistant:\n")
        template = _TODAY.sub(
            lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), self.stock.get_chat_template()
        )
        try:
            text = self.stock.apply_chat_template(
                [{"role": role, "content": slot} for role, slot in zip(roles, slots, strict=True)],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                chat_template=template,
            )
        except TemplateError:
            return None
        return _ANY_SLOT.split(text) if _ANY_SLOT.findall(text) == slots else None

    def _defuse(self, token: int) -> Tokens:
        if token not in self.control:
            return (token,)
        text = self.decode([token])
        return self.encode(text[:1]) + self.encode(text[1:]) if len(text) > 1 else ()


def _without_added_tokens(full: Any) -> Any:
    """The same vocabulary, with no added tokens and no space put before each piece of text."""
    from tokenizers import Tokenizer, models

    stages = Tokenizer(models.BPE())
    stages.normalizer, stages.pre_tokenizer = full.normalizer, full.pre_tokenizer
    plain = Tokenizer.from_str(json.dumps(json.loads(stages.to_str(), object_hook=_no_prefix)))
    plain.model = full.model
    return plain


def _no_prefix(stage: dict[str, Any]) -> dict[str, Any]:
    if stage.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    off = {"prepend_scheme": "never", "add_prefix_space": False}
    return {key: off.get(key, value) for key, value in stage.items()}
