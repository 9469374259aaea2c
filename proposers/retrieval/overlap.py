"""How many of its rarer words a text shares with each of some others.

An embedder blurs rare words, such as a product's name, and these often decide between descriptions.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pcd.tokens import Floats, ints

_WORD = re.compile(r"[^\W_]+")
# Cutting words short joins most of their forms, in most languages that have spaces.
_STEM_LETTERS = 5


class WordIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        holders: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(texts):
            for stem in _stems(text):
                holders[stem].append(index)
        self._holders = {stem: ints(found) for stem, found in holders.items()}
        self._count = len(texts)
        squares = np.zeros(len(texts))
        for stem, found in self._holders.items():
            squares[found] += self._rarity(stem) ** 2
        self._lengths = np.sqrt(squares).clip(min=1)

    def overlaps(self, text: str) -> Floats:
        """The cosine between `text` and each of the index's, as sets of words weighed by rarity."""
        shared, total = np.zeros(self._count), 0.0
        for stem in _stems(text):
            total += (square := self._rarity(stem) ** 2)
            if stem in self._holders:
                shared[self._holders[stem]] += square
        cosines: Floats = shared / self._lengths / math.sqrt(total or 1)
        return cosines

    def _rarity(self, stem: str) -> float:
        return 1 + math.log((1 + self._count) / (1 + len(self._holders.get(stem, ()))))


def _stems(text: str) -> list[str]:
    return list(dict.fromkeys(word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold())))
