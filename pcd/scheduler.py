"""Owns the prefix cache, and packs waiting requests into passes under a token budget."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from itertools import chain

from pcd.backends.base import Backend
from pcd.cache.prefix import PrefixCache
from pcd.errors import PcdError, TooLongError
from pcd.packer import Packer
from pcd.request import Request
from pcd.verifier import verify


class Scheduler:
    def __init__(
        self, backend: Backend, cache: PrefixCache, worker: Executor, budget: int, chunk: int
    ) -> None:
        """`worker` has one thread, the only one to touch the backend, the cache and the jobs."""
        self.cache = cache
        self._backend, self._worker = backend, worker
        self._budget, self._chunk = budget, min(chunk, budget)
        self._lock = threading.Lock()
        self._waiting: deque[Request] = deque()
        self._bulk: deque[Request] = deque()
        self._running: list[Request] = []
        self._closed = False
        self._awake = False
        self._thread = worker.submit(threading.current_thread).result()

    def submit(self, requests: Iterable[Request], bulk: bool = False) -> None:
        """Safe from any thread. `bulk` requests start only when no other is waiting."""
        if threading.current_thread() is self._thread:
            raise PcdError("a proposer or a callback cannot use the engine that is running it")
        with self._lock:
            if self._closed:
                raise PcdError("the engine is closed")
            (self._bulk if bulk else self._waiting).extend(requests)
            if not self._awake:
                self._awake = True
                self._worker.submit(self._drain)

    def close(self) -> None:
        """Lets the requests already submitted finish."""
        with self._lock:
            self._closed = True
        self._worker.shutdown()

    def _drain(self) -> None:
        while True:
            with self._lock:
                self._awake = bool(self._running or self._waiting or self._bulk)
                if not self._awake:
                    return
            try:
                self._step()
            except BaseException as error:  # No caller may be left waiting for ever.
                for request in self._running:
                    request.fail(error)

    def _step(self) -> None:
        self._retire()
        packer = Packer(self.cache, self._backend.info.layers)
        try:
            self._fill(packer)
            readings = verify(self._backend, packer.forest()) if packer.size else []
        except Exception as error:
            packer.abandon()
            if len(packer.requests) < 2:
                for request in packer.requests or self._running:
                    request.fail(error)
            for request in packer.requests:
                request.alone = True
            return
        packer.deliver(readings)
        for request in packer.requests:
            if not request.unread:
                self._advance(request)
        packer.settle()
        self._retire()

    def _fill(self, packer: Packer) -> None:
        """Oldest first. A round that fits the budget is never split over passes."""
        if suspect := next((request for request in self._running if request.alone), None):
            packer.add(suspect, self._budget)
            return
        has_chunk = False
        for request in chain(list(self._running), self._admit()):
            cost, room = packer.cost(request), self._budget - packer.size
            request.chunked |= cost > self._budget
            if request.chunked:
                # One small chunk a pass, so that short requests behind it are not held up.
                if not has_chunk and room >= self._chunk:
                    packer.add(request, self._chunk)
                    has_chunk = True
            elif cost <= room:
                packer.add(request, room)
            else:
                return

    def _admit(self) -> Iterator[Request]:
        """Starts waiting requests, while those in flight hold a bounded amount of KV."""
        ceiling = self.cache.pool.limit + self._backend.info.window
        while (queue := self._waiting or self._bulk) and self.cache.pool.used <= ceiling:
            request = queue.popleft()
            if not request.future.done():
                self._running.append(request)
                self._advance(request, start=True)
            if not request.future.done():
                yield request

    def _advance(self, request: Request, start: bool = False) -> None:
        request.advance(start)
        window = self._backend.info.window
        for tree in request.trees:
            if tree.height > window and not request.is_over:
                subject = f"fields.{tree.owners[0]}" if len(tree.owners) == 1 else "the questions"
                request.fail(
                    TooLongError(
                        f"the context and {subject} take {tree.height:,} tokens, but the "
                        f"model's window is {window:,}; shorten one of them"
                    )
                )

    def _retire(self) -> None:
        over = [request for request in self._running if request.is_over]
        for request in over:
            self._running.remove(request)
            for lease in request.leases:
                self.cache.release(lease)
        self.cache.evict()
        for request in over:
            request.publish()
