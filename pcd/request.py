"""A job in the scheduler's care, with the cached prefixes that it holds."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from pcd.cache.prefix import Lease
from pcd.job import Job, Tally
from pcd.tokens import Ints, ints
from pcd.tree import Reading, Tree


@attrs.define(eq=False)
class Request:
    job: Job[Any]
    tally: Tally = attrs.field(factory=Tally)
    namespace: str = ""
    future: Future[Any] = attrs.field(factory=Future)
    """It stays pending until the end, so that the caller can cancel it between any two passes."""
    trees: list[Tree] = attrs.field(factory=list)
    """What this round asks for."""
    readings: list[Reading] = attrs.field(factory=list)
    """The answers to the first of `trees`."""
    leases: list[Lease] = attrs.field(factory=list)
    chunked: bool = False
    """This round is too large for one pass."""
    alone: bool = False
    """A pass that it shared has failed, and it may be the cause."""
    _used: Ints = attrs.field(factory=lambda: ints(()))
    _result: tuple[Any] | None = None

    @property
    def is_over(self) -> bool:
        return bool(self._result) or self.future.done()

    @property
    def unread(self) -> list[Tree]:
        return self.trees[len(self.readings) :]

    def advance(self, start: bool = False) -> None:
        """Gives the job its readings. It then proposes another round, or ends."""
        try:
            self.trees = next(self.job) if start else self.job.send(self.readings)
            while not self.trees:
                self.trees = self.job.send([])
        except StopIteration as done:
            self._result = (done.value,)
        except Exception as error:
            self.fail(error)
        self.readings, self.chunked, self.alone = [], False, False
        if not self.leases:
            self.publish()

    def publish(self) -> None:
        """Hands over the result, if there is one. It waits until the cache is within its budget."""
        if self._result:
            with suppress(InvalidStateError):  # The caller may have just cancelled.
                self.future.set_result(*self._result)

    def hold(self, lease: Lease, computed: int) -> None:
        """Pins a prefix until the end. The request itself `computed` its last tokens."""
        self.leases.append(lease)
        known = len(self._used)
        self._used = np.union1d(self._used, lease.slots) if known else lease.slots
        self.tally.tokens_cached += len(self._used) - known - computed

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)
