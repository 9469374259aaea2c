"""Answers fitted fields, in the same pass as any others."""

from collections.abc import Mapping
from typing import Any

from pcd.decision import Answer
from pcd.field import Field, Value
from pcd.fitting.features import FeatureReader
from pcd.fitting.guarantee import abstaining
from pcd.fitting.model import FittedModel
from pcd.job import Job, together
from pcd.readout import Readout
from pcd.runtime import Runtime, Task


class FittedSolver:
    def __init__(self, model: FittedModel, fields: Mapping[str, Field], runtime: Runtime) -> None:
        self.names = [name for name in model.fields if name in fields]
        self._model = model
        # A guarantee about the record weighs every field, even if only some are asked for.
        whole = any(promise.guarantee.record for promise in model.promises)
        self._fields = {
            name: model.fields[name] for name in (model.fields if whole else self.names)
        }
        blocks = {block for field in self._fields.values() for block in field.head.weights}
        self._reader = FeatureReader(runtime, model.prefix, blocks, self.names)
        read_out = (name for name, field in self._fields.items() if field.readout_weight)
        self._readout = Readout([model.definitions[name] for name in read_out], runtime)

    def solve(self, task: Task) -> Job[dict[str, Answer]]:
        jobs: list[Job[Any]] = [self._reader.read(task), self._readout.solve(task)]
        raw, unfitted = yield from together(jobs)
        features = {block: self._model.scalers[block](vector) for block, vector in raw.items()}
        probs: dict[str, dict[Value, float]] = {}
        best: dict[str, tuple[Value, float]] = {}
        for name, field in self._fields.items():
            found = field.probs(features, unfitted[name].probs if name in unfitted else {})
            probs[name] = dict(zip(field.values, found.tolist(), strict=True))
            best[name] = field.values[found.argmax()], found.max()
        unsure = abstaining(self._model.promises, best)
        return {
            name: Answer(probs[name], f"fitted: {self._fields[name].method}", name in unsure)
            for name in self.names
        }
