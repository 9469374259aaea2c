"""What solvers work with: a loaded model's shared parts, and one request's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

import attrs

from pcd.calibration.scaling import Calibration
from pcd.config import Config
from pcd.core.executor import Capabilities
from pcd.core.request import Job
from pcd.core.runner import ModelInfo
from pcd.models.embedder import Embedder
from pcd.output.result import Answer, Stats
from pcd.prompt.context import Context
from pcd.prompt.template import Prompt
from pcd.tokens import Tokens


@attrs.frozen(eq=False)
class Runtime:
    config: Config
    model: ModelInfo
    capabilities: Capabilities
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
    def counting_embeddings(self, stats: Stats) -> Iterator[None]:
        """Charges a request for the embedder's calls in a block that does not yield."""
        before = self.embedder.calls if self.embedder else 0
        yield
        stats.embedder_calls += (self.embedder.calls if self.embedder else 0) - before


@attrs.frozen(eq=False)
class RequestInputs:
    context: Context
    tokens: Tokens
    stats: Stats
    namespace: str = ""


class Solver(Protocol):
    """Answers some of a schema's fields. It is built once, and used on the worker thread only."""

    names: list[str]

    def solve(self, inputs: RequestInputs) -> Job[dict[str, Answer]]: ...
