"""What solvers work with: a loaded model's shared parts, and one request's own."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

import attrs

from pcd.backends.base import ModelInfo
from pcd.calibration import Calibration
from pcd.config import Config
from pcd.context import Context
from pcd.decision import Answer
from pcd.embedder import Embedder
from pcd.job import Job, Tally
from pcd.prompt import Prompt
from pcd.tokens import Tokens


@attrs.frozen(eq=False)
class Runtime:
    config: Config
    model: ModelInfo
    prompt: Prompt
    calibration: Calibration = attrs.field(factory=Calibration)
    embedder: Embedder | None = attrs.field()
    """None when it is turned off."""

    @embedder.default
    def _configured_embedder(self) -> Embedder | None:
        source = self.config.engine.embedder
        return None if source == "off" else Embedder(source)

    @property
    def resources(self) -> Mapping[str, object]:
        """What a proposer's constructor can ask for, by parameter name."""
        return {"tokenizer": self.prompt.tokenizer, "embedder": self.embedder}

    @contextmanager
    def counting_embeddings(self, tally: Tally) -> Iterator[None]:
        """Charges a request for the embedder's calls in a block that does not yield."""
        before = self.embedder.calls if self.embedder else 0
        yield
        tally.embedder_calls += (self.embedder.calls if self.embedder else 0) - before


@attrs.frozen(eq=False)
class Task:
    context: Context
    tokens: Tokens
    tally: Tally
    namespace: str = ""


class Solver(Protocol):
    """Answers some of a schema's fields. It is built once, and used on the worker thread only."""

    @property
    def names(self) -> Collection[str]: ...

    def solve(self, task: Task) -> Job[dict[str, Answer]]: ...
