"""The counts that a run ends with."""

import attrs

from pcd.batch.outcome import Outcome
from pcd.tables.cells import as_text

# Generated text can differ on every row, and memory must not grow with the file.
_MAX_VALUES, _MAX_CHARACTERS = 2000, 200


@attrs.define
class FieldCounts:
    values: dict[str, int] = attrs.field(factory=dict)
    answered: int = 0
    abstained: int = 0


@attrs.define
class Summary:
    rows: int = 0
    failed: int = 0
    first_error: str | None = None
    fields: dict[str, FieldCounts] = attrs.field(factory=dict)

    def add(self, outcome: Outcome) -> None:
        self.rows += 1
        self.failed += outcome.error is not None
        self.first_error = self.first_error or (outcome.error and outcome.error[:200])
        for name, value in outcome.values.items():
            counts = self.fields.setdefault(name, FieldCounts())
            if name in outcome.abstained:
                counts.abstained += 1
                continue
            counts.answered += 1
            text = as_text(value)[:_MAX_CHARACTERS]
            if text in counts.values or len(counts.values) < _MAX_VALUES:
                counts.values[text] = counts.values.get(text, 0) + 1
