"""Engines as Ray Data actors."""

import json
import logging
import sys
from collections.abc import Generator, Iterator
from itertools import islice
from os import PathLike
from typing import Any

import attrs
import pyarrow as pa
import ray
from ray.data.block import BlockAccessor

from pcd.batch.arrow import extend
from pcd.batch.outcome import Outcome, decide_each
from pcd.config import Config, as_config
from pcd.engine import Engine
from pcd.errors import ContextError, PcdError
from pcd.tables.options import TextSource
from pcd.tables.parquet import cells_of
from pcd.tables.predictions import AddedColumns
from pcd.tables.table import Row, TableError

# A worker that dies loses a block, and a short file still makes a few for each worker.
_MAX_BLOCK_ROWS, _BLOCKS_A_WORKER = 128, 4


class Labeller:
    """For `Dataset.map_batches`: adds the columns of `pcd batch`, with one engine an actor.

    `options` override the config, as in `Engine.from_config`.
    """

    def __init__(
        self,
        config: Config | str | PathLike[str],
        text_column: str | None = None,
        template: str | None = None,
        **options: Any,
    ) -> None:
        self._text = TextSource(text_column, template)
        self._engine = Engine(as_config(config).updated(**options))
        self._schema = self._engine.resolve(None)

    def __call__(self, batch: Any) -> pa.Table:
        rows = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        if missing := self._text.missing(rows.column_names):
            raise TableError(missing)
        contexts = [self._context(cells) for cells in cells_of(rows)]
        distinct = {context: context for context in contexts if isinstance(context, str)}
        decided = dict(decide_each(self._engine, distinct.items()))
        outcomes = [decided[item] if isinstance(item, str) else item for item in contexts]
        added = AddedColumns.beside(rows.column_names, self._schema.fields)
        return extend(rows, outcomes, self._schema, added)

    def _context(self, cells: dict[str, Any]) -> str | Outcome:
        try:
            return json.dumps(self._text.context(Row(0, cells)))
        except ContextError as error:
            return Outcome.of(error)


@attrs.frozen
class Pool:
    """A number of actors, and what each is given."""

    workers: int
    cpus: int
    gpus: float

    def decide_each(
        self, config: Config, texts: Iterator[tuple[bytes, str]], count: int
    ) -> Generator[tuple[bytes, Outcome], None, None]:
        """Outcomes come as they are ready. Ray restarts a dead worker, and repeats its block."""
        _quieten()
        size = min(_MAX_BLOCK_ROWS, 1 + count // (self.workers * _BLOCKS_A_WORKER))
        blocks = []
        while block := list(islice(texts, size)):
            keys, contexts = zip(*block, strict=True)
            blocks.append(ray.put(pa.table({"key": keys, "context": contexts})))
        decided = ray.data.from_arrow_refs(blocks).map_batches(
            _Worker,
            fn_constructor_args=(config, sys.path),
            compute=ray.data.ActorPoolStrategy(size=min(self.workers, len(blocks))),
            batch_size=size,
            batch_format="pyarrow",
            num_cpus=self.cpus,
            num_gpus=self.gpus,
        )
        try:
            for batch in decided.iter_batches(batch_size=None, batch_format="pyarrow"):
                for row in batch.to_pylist():
                    yield row["key"], Outcome.from_json(row["outcome"])
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise PcdError(f"a Ray worker failed: {cause}") from error

    def shortage(self) -> str | None:
        """What no node of the cluster can give a worker, if anything."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if any(has.get("CPU", 0) >= self.cpus and has.get("GPU", 0) >= self.gpus for has in nodes):
            return None
        return f"no Ray node has {self.cpus} CPU and {self.gpus:g} GPU for a worker"


class _Worker:
    def __init__(self, config: Config, search_path: list[str]) -> None:
        # The config's folder is among these, for the proposers that lie beside it.
        sys.path += [folder for folder in search_path if folder not in sys.path]
        self._engine = Engine(config)

    def __call__(self, block: pa.Table) -> pa.Table:
        texts = enumerate(block["context"].to_pylist())
        outcomes = [outcome.to_json() for _, outcome in decide_each(self._engine, texts)]
        return pa.table({"key": block["key"], "outcome": outcomes})


def _quieten() -> None:
    """The command has a progress bar and error messages of its own."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
