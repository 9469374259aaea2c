"""What fitting did for each field, measured on rows that it did not learn from."""

from collections.abc import Iterator, Mapping

import attrs
from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from pcd.evaluation.metrics import FieldReport
from pcd.evaluation.report import cell, field_table, shown
from pcd.schema.field import Value

THIN = 3
"""A value with fewer rows than this is thin."""


_SHOWN_THIN = 20


@attrs.frozen
class FieldSummary:
    """`before` is measured on the first of the rows that `after` is, since it costs more."""

    method: str
    before: FieldReport
    after: FieldReport
    thin: Mapping[Value, int]
    """The values that have hardly any rows, with how many."""
    catch_all: Value
    """The value that was raised to catch what fits no other, if any."""


@attrs.frozen
class Summary:
    fields: Mapping[str, FieldSummary]
    unfitted: Mapping[str, str]
    """The other fields, each with the reason."""

    def __rich_console__(self, _: Console, __: ConsoleOptions) -> Iterator[RenderableType]:
        table = field_table("", "Held-out\nrows", "Accuracy", "F1", "ECE")
        for name, field in self.fields.items():
            title = Text.assemble(shown(name), "\n", (field.method, "dim"))
            for first, when, report in (
                (title, "before", field.before),
                ("", "after", field.after),
            ):
                figures = map(cell, (report.accuracy, report.f1, report.ece))
                table.add_row(first, when, f"{report.rows:,}", *figures)
        yield table
        for name, field in self.fields.items():
            if field.thin:
                told = [f"{shown(value)} ({rows})" for value, rows in field.thin.items()]
                more = f" and {len(told) - _SHOWN_THIN:,} more" if told[_SHOWN_THIN:] else ""
                yield _note(name, f"has under {THIN} rows of {', '.join(told[:_SHOWN_THIN])}{more}")
            if field.catch_all is not None:
                yield _note(name, f"answers {shown(field.catch_all)} where no choice fits well")
        for name, reason in self.unfitted.items():
            yield _note(name, f"stays unfitted: {reason}")


def _note(name: str, text: str) -> Text:
    return Text.assemble((shown(name), "bold"), " ", text)
