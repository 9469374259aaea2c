"""Runs the engine on training rows: heads' features for all, and the readout for a sample."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pcd.context import as_context
from pcd.decision import Decision
from pcd.engine import Engine
from pcd.evaluation.evaluator import decide_all
from pcd.evaluation.examples import Example, Progress, results_for
from pcd.fitting.blend import Floats
from pcd.fitting.column import Column
from pcd.fitting.features import FeatureReader
from pcd.fitting.linear import Matrix
from pcd.fitting.model import readout_scores
from pcd.job import Job, Tally
from pcd.request import Request
from pcd.schema import StructuredSchema

# A rough cost of the readout, beyond the context: tokens for each row, and for each field.
_ROW_TOKENS = 40
_FIELD_TOKENS = 12


@attrs.frozen
class Allowance:
    """How many rows of a field get the readout: about `tokens` worth, within bounds."""

    tokens: int
    least: int
    most: int


@attrs.frozen
class Meter:
    engine: Engine
    examples: list[Example]
    progress: Progress | None

    def features(
        self, reader: FeatureReader, examples: list[Example], step: str
    ) -> dict[str, Matrix]:
        """Each block's features, one row an example."""

        def job(example: Example) -> Job[dict[str, Matrix]]:
            return (yield from reader.read(self.engine.task(example.context, Tally())))

        found = self.engine.run_many(Request(job(example)) for example in examples)
        blocks: dict[str, Matrix] = {}
        for row, features in enumerate(results_for(examples, found, step, self.progress)):
            for block, vector in features.items():
                if not row:
                    blocks[block] = np.empty((len(examples), len(vector)), np.float32)
                blocks[block][row] = vector
        return blocks

    def readout(
        self, known: dict[Column, Floats], allowance: Allowance, step: str
    ) -> dict[Column, Floats]:
        """Extends each column's unfitted log-probabilities to more of its first rows."""
        size = self._rows_within(allowance, len(known))
        wanted: dict[int, list[Column]] = {}
        for column, scores in known.items():
            for row in column.rows[len(scores) : size]:
                wanted.setdefault(row, []).append(column)
        asked = {row: tuple(wanted[row]) for row in sorted(wanted)}
        schemas = {
            columns: StructuredSchema({column.field.name: column.field for column in columns})
            for columns in set(asked.values())
        }
        examples = [attrs.evolve(self.examples[row], schema=schemas[asked[row]]) for row in asked]
        rows = {column: list(scores) for column, scores in known.items()}
        for decision, columns in zip(self.decide(examples, step), asked.values(), strict=True):
            for column in columns:
                rows[column].append(
                    readout_scores(decision[column.field.name].probs, column.values)
                )
        return {column: np.array(scores) for column, scores in rows.items()}

    def decide(self, examples: list[Example], step: str) -> Iterator[Decision]:
        return results_for(examples, decide_all(self.engine, examples), step, self.progress)

    def _rows_within(self, allowance: Allowance, fields: int) -> int:
        # Estimated, since a count would depend on what the cache holds, and so would the fit.
        encode = self.engine.runtime.prompt.tokenizer.encode
        sizes = [len(encode(example.context.text)) for example in self.examples[: allowance.least]]
        cost = np.mean(sizes) + _ROW_TOKENS + _FIELD_TOKENS * fields
        return int(np.clip(allowance.tokens / cost, allowance.least, allowance.most))


def as_examples(texts: Sequence[str], schema: StructuredSchema) -> list[Example]:
    return [Example(0, as_context(text), {}, schema) for text in texts]
