"""A job is a request's state machine: it proposes trees and accepts readings until it is done."""

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

import attrs

from pcd.tree import Reading, Tree

T = TypeVar("T")

Job = Generator[list[Tree], list[Reading], T]


@attrs.define
class Tally:
    """What one request has cost so far."""

    forward_passes: int = 0
    tokens_computed: int = 0
    tokens_cached: int = 0
    embedder_calls: int = 0
    messages_dropped: int = 0
    tokens_written: int = 0
    tokens_drafted: int = 0
    tokens_accepted: int = 0


def together(jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """Runs jobs side by side, so that each round of all of them is one round."""
    running = dict(enumerate(jobs))
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked: dict[int, list[Tree]] = {}
        for i, reply in replies.items():
            try:
                asked[i] = running[i].send(reply)
            except StopIteration as done:
                results[i] = done.value
        if not asked:
            return [results[i] for i in running]
        readings = iter((yield [tree for trees in asked.values() for tree in trees]))
        replies = {i: [next(readings) for _ in trees] for i, trees in asked.items()}
