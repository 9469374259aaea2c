"""Hands out slots: the places in the backend's storage that each hold one token's KV."""

from pcd.tokens import Ints, ints

_LEAST_GROWTH = 256


class SlotPool:
    def __init__(self, limit: int, preallocate: bool = False) -> None:
        """Storage grows with use, and past `limit` slots only if requests in flight need it."""
        self.limit = limit
        self.size = limit if preallocate else 0
        """How many slots the backend must have."""
        # A stack, so that memory which has been in use is used again before any that has not.
        self._free = list(reversed(range(self.size)))

    @property
    def used(self) -> int:
        return self.size - len(self._free)

    def take(self, count: int) -> Ints:
        if count > len(self._free):
            self._grow(self.used + count)
        rest = len(self._free) - count
        slots = ints(self._free[rest:][::-1])
        del self._free[rest:]
        return slots

    def give_back(self, slots: Ints) -> None:
        self._free += slots[::-1].tolist()

    def _grow(self, needed: int) -> None:
        """In proportion, since the backend copies its storage each time."""
        if needed <= self.limit:
            size = min(2 * needed, self.limit)
        else:
            size = needed + max(_LEAST_GROWTH, (needed - self.limit) // 2)
        self._free[:0] = reversed(range(self.size, size))
        self.size = size
