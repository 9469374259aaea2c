"""A loaded model, with the scheduler that runs it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from pcd.backends import load_backend
from pcd.cache.prefix import PrefixCache
from pcd.calibration.startup import calibrated
from pcd.config import Config
from pcd.context import Context, as_context
from pcd.decider import Decider, timed_request, wait
from pcd.decision import Answer, Stats, Written
from pcd.explain import Explanation, explain
from pcd.field import Value
from pcd.fitting.fitted import Fitted
from pcd.interop.tools import Tool
from pcd.job import Job, Tally
from pcd.plan import Plan
from pcd.prompt import Prompt
from pcd.proposers.registry import check_plugins
from pcd.request import Request
from pcd.runtime import Runtime, Task
from pcd.scheduler import Scheduler
from pcd.schema import SchemaLike, StructuredSchema
from pcd.tokenizer import ChatTokenizer
from pcd.writing.arguments import ArgumentWriter
from pcd.writing.free_text import Generation, generate
from pcd.writing.writer import Writer

if TYPE_CHECKING:
    from pcd.evaluation.examples import Progress, Rows
    from pcd.evaluation.report import Report


class Engine(Decider):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.fields:
            check_plugins(config.fields.fields.values())  # Before the wait for a model.
        settings = config.engine
        # MLX ties a model to the thread that made it.
        worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="pcd")
        self.backend = worker.submit(load_backend, settings).result()
        self.model = self.backend.info
        tokenizer = ChatTokenizer.load(self.model.folder)
        prompt = Prompt(tokenizer, config.prompt, self.model.window, settings.overflow)
        self.cache = PrefixCache(
            config.cache.max_bytes, self.model.slot_bytes, self.model.preallocates
        )
        self._scheduler = Scheduler(
            self.backend, self.cache, worker, settings.token_budget, settings.prefill_chunk
        )
        self.runtime = calibrated(Runtime(config, self.model, prompt), self.run_many)
        self.writer = Writer(self.runtime)
        self._arguments = ArgumentWriter(self.runtime, self.writer)
        self._plan = lru_cache(maxsize=64)(partial(Plan, runtime=self.runtime, writer=self.writer))
        if isinstance(config.fields, Fitted):
            config.fields.check(self.runtime)

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        backend: str | None = None,
        dtype: str | None = None,
        **options: Any,
    ) -> Self:
        """`options` are the other keys of `[engine]`, and whole tables such as `cache={...}`."""
        return cls(Config().updated(model=model, backend=backend, dtype=dtype, **options))

    @classmethod
    def from_config(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Reads TOML, or a bare schema in JSON. `options` override it, as in `load`."""
        return cls(Config.read(path).updated(**options))

    def explain(
        self, context: object, schema: SchemaLike | None = None, *, namespace: str = ""
    ) -> Explanation:
        """What the first pass of a decision would compute, without running the model."""
        solve = partial(self._solve, as_context(context), tally=Tally(), namespace=namespace)
        job = explain(solve, self.resolve(schema), self.runtime, self.cache, namespace)
        result: Explanation = self.run(Request(job))
        return result

    def generate(
        self, message: object, max_tokens: int = 256, *, namespace: str = ""
    ) -> Generation:
        """The model's free reply, at one pass a token: what `decide` is to be compared with."""
        return wait(self.submit_generation(message, max_tokens, namespace=namespace))

    def submit_generation(
        self, message: object, max_tokens: int = 256, *, namespace: str = ""
    ) -> Future[Generation]:
        def job(context: Context, tally: Tally) -> Job[Callable[[Stats], Generation]]:
            return generate(self.runtime.prompt, self.task(context, tally), max_tokens)

        return self._start(timed_request(job, message, namespace))

    def fit(
        self,
        rows: "Rows",
        schema: SchemaLike | None = None,
        *,
        sample: "Rows | None" = None,
        catch_all: Mapping[str, Value] | None = None,
        progress: "Progress | None" = None,
    ) -> Fitted:
        """Learns from rows like `{"context": ..., "labels": {field: value}}`.

        Guarantees rest on `sample`, a random one that is never trained on, or else on `rows`.
        `catch_all` names, by field, the choice for texts that fit no other.
        """
        from pcd.fitting.lesson import Lesson  # Only training waits for scikit-learn.
        from pcd.fitting.trainer import fit

        return fit(self, Lesson.prepare(rows, self.resolve(schema), sample, catch_all), progress)

    def load_fitted(
        self,
        path: str | PathLike[str],
        schema: SchemaLike | None = None,
        *,
        unfitted: Iterable[str] = (),
    ) -> Fitted:
        """The fields are those of `schema`, or of the config, or else the file's own."""
        fitted = Fitted.load(
            path, self.schema if schema is None else self.resolve(schema), unfitted
        )
        fitted.check(self.runtime)
        return fitted

    def evaluate(
        self, rows: "Rows", schema: SchemaLike | None = None, *, progress: "Progress | None" = None
    ) -> "Report":
        """Measures the answers to labelled rows."""
        from pcd.evaluation import evaluate

        return evaluate(self, rows, schema, progress=progress)

    def task(self, context: Context, tally: Tally, namespace: str = "") -> Task:
        """A context made ready for solvers."""
        tokens, tally.messages_dropped = self.runtime.prompt.read(context)
        return Task(context, tokens, tally, namespace)

    def close(self) -> None:
        """Finishes the requests in flight, and refuses later ones."""
        self._scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _solve(
        self, context: Context, schema: StructuredSchema, tally: Tally, namespace: str
    ) -> Job[dict[str, Answer]]:
        task = self.task(context, tally, namespace)
        return (yield from self._plan(schema).solve(task, self.config.output))

    def _write_arguments(
        self, context: Context, tool: Tool, max_tokens: int, tally: Tally, namespace: str
    ) -> Job[Written]:
        return self._arguments.write(tool, self.task(context, tally, namespace), max_tokens)

    def _enqueue(self, requests: Sequence[Request], bulk: bool) -> None:
        self._scheduler.submit(requests, bulk)
