"""The calls that every engine offers, whatever produces its probabilities."""

import asyncio
import copy
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

import attrs

from pcd.assembler import assemble
from pcd.call import Call, CallOptions
from pcd.config import Config
from pcd.context import Context, as_context
from pcd.decision import Answer, Decision, OutputConfig, Stats, Written
from pcd.errors import ContextError, PcdError, SchemaError, quote
from pcd.interop.tools import Tool, Tools, as_toolbox
from pcd.job import Job, Tally
from pcd.request import Request
from pcd.schema import SchemaLike, StructuredSchema, as_schema
from pcd.structure import structure

T = TypeVar("T")

# Enough short requests to fill a pass while the caller takes the results of the last one.
_READ_AHEAD = 256


class Decider(ABC):
    """Safe to use from any number of threads and event loops.

    Requests share cached contexts only within a `namespace`.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.schema = config.fields

    def decide(
        self, context: object, schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> Decision:
        return wait(self.submit(context, schema, namespace=namespace))

    async def adecide(
        self, context: object, schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> Decision:
        return await asyncio.wrap_future(self.submit(context, schema, namespace=namespace))

    def submit(
        self, context: object, schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> Future[Decision]:
        """Starts a decision. Cancelling the future drops the work that remains."""
        return self._start(self._request(context, self.resolve(schema), namespace))

    def decide_many(
        self, contexts: Iterable[object], schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> list[Decision]:
        """One decision a context, in order. A context that fails raises, with its index."""
        decisions = []
        for index, result in enumerate(self.stream(contexts, schema, namespace=namespace)):
            if isinstance(result, PcdError):
                raise type(result)(f"contexts[{index}]: {result}") from result
            decisions.append(result)
        return decisions

    def stream(
        self, contexts: Iterable[object], schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> Generator[Decision | PcdError, None, None]:
        """Like `decide_many`, but lazy, and a context that fails gives its error in its place."""
        if isinstance(contexts, str | bytes | Mapping) or not isinstance(contexts, Iterable):
            raise ContextError(f"expected a list of contexts, got {quote(contexts)}")
        resolved = self.resolve(schema)
        return self.run_many(self._request(context, resolved, namespace) for context in contexts)

    def call(self, context: object, tools: Tools, **options: Any) -> Call:
        """Chooses a tool and fills in its arguments. For `options`, see `submit_call`."""
        return wait(self.submit_call(context, tools, **options))

    async def acall(self, context: object, tools: Tools, **options: Any) -> Call:
        return await asyncio.wrap_future(self.submit_call(context, tools, **options))

    def submit_call(
        self, context: object, tools: Tools, *, namespace: str = "", **options: Any
    ) -> Future[Call]:
        """`options` are those of `CallOptions`: `allow_none`, `min_prob` and `max_tokens`."""
        toolbox = as_toolbox(tools)
        settings = structure({"min_prob": self.config.output.min_prob, **options}, CallOptions)

        def job(context: Context, tally: Tally) -> Job[Callable[[Stats], Call]]:
            schema = toolbox.choice(settings.allow_none)
            answers = yield from self._solve(context, schema, tally, namespace)
            (choice,) = assemble(schema, answers, OutputConfig(min_prob=settings.min_prob)).values()
            if (tool := toolbox.tools.get(choice.value)) is None:
                return partial(Call.of, choice, None, Written({}, 1.0), settings)
            written = yield from self._write_arguments(
                context, tool, settings.max_tokens, tally, namespace
            )
            return partial(Call.of, choice, tool, written, settings)

        return self._start(timed_request(job, context, namespace))

    def run_many(self, requests: Iterable[Request]) -> Generator[Any, None, None]:
        """Each request's result or `PcdError`, in order, reading a bounded way ahead."""
        source = iter(requests)
        pending: deque[Future[Any]] = deque()
        try:
            while True:
                if len(pending) <= _READ_AHEAD // 2:
                    batch = list(islice(source, _READ_AHEAD - len(pending)))
                    pending += [request.future for request in batch]
                    self._enqueue(batch, bulk=True)
                if not pending:
                    return
                error = pending[0].exception()
                done = pending.popleft()
                yield error if isinstance(error, PcdError) else done.result()
        finally:
            for future in pending:
                future.cancel()

    def run(self, request: Request) -> Any:
        """The result of any job, which shares its passes like a decision."""
        return wait(self._start(request))

    def with_output(self, output: OutputConfig) -> Self:
        """The same model and scheduler, under another `[output]` table."""
        view = copy.copy(self)
        view.config = attrs.evolve(self.config, output=output)
        return view

    def resolve(self, schema: SchemaLike | None) -> StructuredSchema:
        """The given schema, or else the config's."""
        if schema is not None:
            return as_schema(schema)
        if self.schema is None:
            raise SchemaError("there is no schema: pass one, or give the config a [fields] table")
        return self.schema

    def _start(self, request: Request) -> Future[Any]:
        self._enqueue([request], bulk=False)
        return request.future

    def _request(self, source: object, schema: StructuredSchema, namespace: str) -> Request:
        def job(context: Context, tally: Tally) -> Job[Callable[[Stats], Decision]]:
            answers = yield from self._solve(context, schema, tally, namespace)
            fields = assemble(schema, answers, self.config.output)
            return lambda stats: Decision(fields, stats, self.config.output, schema.target)

        return timed_request(job, source, namespace)

    @abstractmethod
    def _solve(
        self, context: Context, schema: StructuredSchema, tally: Tally, namespace: str
    ) -> Job[dict[str, Answer]]: ...

    @abstractmethod
    def _write_arguments(
        self, context: Context, tool: Tool, max_tokens: int, tally: Tally, namespace: str
    ) -> Job[Written]: ...

    @abstractmethod
    def _enqueue(self, requests: Sequence[Request], bulk: bool) -> None:
        """Sees to it that each request which is not yet done gets done."""


def timed_request(
    job: Callable[[Context, Tally], Job[Callable[[Stats], Any]]], source: object, namespace: str
) -> Request:
    """`job` ends with a function that makes the result, given what the request has cost."""
    started, tally = time.perf_counter(), Tally()

    def timed() -> Job[Any]:
        finish = yield from job(context, tally)
        return finish(Stats((time.perf_counter() - started) * 1000, **attrs.asdict(tally)))

    request = Request(timed(), tally, namespace)
    try:
        context = as_context(source)
    except PcdError as error:
        request.fail(error)
    return request


def wait(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C the worker must not carry on.
