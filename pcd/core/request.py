"""A request is a job: a state machine that asks rounds of queries until it has its result."""

import time
from collections.abc import Generator, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

import attrs

from pcd.core.tree import TreeOutput, TreeQuery
from pcd.output.result import Stats

T = TypeVar("T")

Job = Generator[list[TreeQuery], list[TreeOutput], T]


def together(jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """Runs jobs side by side, so that each round of all of them is one round."""
    running = dict(enumerate(jobs))
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked: dict[int, list[TreeQuery]] = {}
        for i, reply in replies.items():
            try:
                asked[i] = running[i].send(reply)
            except StopIteration as done:
                results[i] = done.value
        if not asked:
            return [results[i] for i in running]
        outputs = iter((yield [query for queries in asked.values() for query in queries]))
        replies = {i: [next(outputs) for _ in queries] for i, queries in asked.items()}


@attrs.define(eq=False)
class Request:
    job: Job[Any]
    stats: Stats = attrs.field(factory=Stats)
    namespace: str = ""
    future: Future[Any] = attrs.field(factory=Future)
    """It stays pending until the end, so that the caller can cancel it between any two passes."""
    pending: list[TreeQuery] = attrs.field(factory=list)
    """The queries of this round that have no output yet."""
    _outputs: list[TreeOutput] = attrs.field(factory=list)
    _created: float = attrs.field(factory=time.perf_counter)
    _result: tuple[Any] | None = None

    @property
    def is_over(self) -> bool:
        return bool(self._result) or self.future.done()

    def start(self) -> None:
        self._advance(None)

    def deliver(self, output: TreeOutput) -> None:
        """Answers the first pending query. After a round's last, the job asks another or ends."""
        self._outputs.append(output)
        self.pending = self.pending[1:]
        if not self.pending:
            outputs, self._outputs = self._outputs, []
            self._advance(outputs)

    def publish(self) -> None:
        if self._result:
            with suppress(InvalidStateError):  # The caller may have just cancelled.
                self.future.set_result(*self._result)

    def fail(self, error: BaseException) -> None:
        self.publish()  # A result that is already there stands.
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _advance(self, outputs: Any) -> None:
        try:
            self.pending = self.job.send(outputs)
            while not self.pending:
                self.pending = self.job.send([])
        except StopIteration as done:
            self.stats.elapsed_ms = (time.perf_counter() - self._created) * 1000
            self._result = (done.value,)
        except Exception as error:
            self.fail(error)
