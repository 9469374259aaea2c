"""Hands out slots: the places in the backend's storage that each hold one token's KV."""

import numpy as np

from pcd.tokens import Ints

_GROWTH_STEP = 256


class SlotPool:
    def __init__(self, limit: int) -> None:
        """Storage grows with use, and past `limit` slots only while requests need it."""
        self.limit = limit
        self.used = 0
        self._free = np.ones(0, dtype=bool)

    @property
    def size(self) -> int:
        """How many slots the backend must have."""
        return len(self._free)

    def take(self, count: int) -> Ints:
        """Prefers one unbroken run, which attention can read in place."""
        if self.used + count > self.size:
            self._grow(self.used + count)
        free = np.flatnonzero(self._free)
        start = 0
        if count > 1:
            unbroken = free[count - 1 :] - free[: len(free) - count + 1] == count - 1
            start = int(unbroken.argmax())
        slots = free[start : start + count].copy()
        self._free[slots] = False
        self.used += count
        return slots

    def give_back(self, slots: Ints) -> None:
        self._free[slots] = True
        self.used -= len(slots)

    def _grow(self, needed: int) -> None:
        size = min(2 * needed, self.limit) if needed <= self.limit else needed + _GROWTH_STEP
        self._free = np.concatenate([self._free, np.ones(size - self.size, dtype=bool)])
