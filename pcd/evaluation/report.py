"""The result of an evaluation, and its three forms: terminal, JSON and HTML."""

import json
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

import attrs
import jinja2
from rich.box import SIMPLE_HEAD
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Column, Table
from rich.text import Text

from pcd.evaluation.metrics import Estimate, FieldReport, Selection

CONFUSIONS_IN_TERMINAL = 3


@attrs.frozen
class Means:
    """Each figure, averaged over the fields."""

    accuracy: float
    f1: float
    ece: float
    brier: float


@attrs.frozen
class Report:
    """`records` counts a row as right, or answered, only if all its labelled fields are."""

    rows: int
    seconds: float
    fields: Mapping[str, FieldReport]
    record_accuracy: Estimate
    records: Selection
    unlabelled: tuple[str, ...]
    """The fields that no row labels."""

    def __getitem__(self, name: str) -> FieldReport:
        return self.fields[name]

    @property
    def mean(self) -> Means:
        fields = self.fields.values()
        return Means(
            accuracy=fmean(field.accuracy.value for field in fields),
            f1=fmean(field.f1.value for field in fields),
            ece=fmean(field.ece.value for field in fields),
            brier=fmean(field.brier.value for field in fields),
        )

    def to_json(self) -> str:
        return json.dumps(attrs.asdict(self) | {"mean": attrs.asdict(self.mean)}, default=str)

    def to_html(self) -> str:
        """One page that loads nothing and runs no script."""
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("pcd.evaluation", ""),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        pages.filters["shown"] = shown
        return pages.get_template("report.html").render(report=self)

    def __rich_console__(self, _: Console, __: ConsoleOptions) -> Iterator[RenderableType]:
        yield self._figures()
        yield self._coverage()
        if self.unlabelled:
            yield Text(f"No row has a label for {', '.join(map(shown, self.unlabelled))}")
        for name, field in self.fields.items():
            if confusions := field.confusions[:CONFUSIONS_IN_TERMINAL]:
                told = (f"{shown(c.label)} as {shown(c.answer)} ({c.rows})" for c in confusions)
                yield Text.assemble((shown(name), "bold"), " takes ", ", ".join(told))

    def _figures(self) -> Table:
        table = field_table("Rows", "Accuracy", "Majority", "F1", "ECE", "Brier")
        table.caption = f"{self.rows:,} rows in {self.seconds:.1f} s; 95% intervals in grey"
        for name, field in self.fields.items():
            figures = (field.accuracy, field.majority, field.f1, field.ece, field.brier)
            table.add_row(Text(shown(name)), f"{field.rows:,}", *map(cell, figures))
        if len(self.fields) > 1:
            accuracy, *others = (f"{figure:.3f}" for figure in attrs.astuple(self.mean))
            table.add_section()
            table.add_row("mean", "", accuracy, "", *others)
            table.add_row("whole record", f"{self.rows:,}", cell(self.record_accuracy))
        return table

    def _coverage(self) -> Table:
        shares = (0.8, 0.6, 0.4)
        headers = (f"Accuracy,\nsurest {share:.0%}" for share in shares)
        table = field_table(*headers, "Answered", "Error if\nanswered")
        for name, field in self.fields.items():
            points = (min(field.coverage, key=lambda p: abs(p.coverage - s)) for s in shares)
            accuracies = (cell(point.accuracy) for point in points)
            table.add_row(Text(shown(name)), *accuracies, *_selection(field.selection))
        if len(self.fields) > 1:
            table.add_section()
            table.add_row("whole record", *[""] * len(shares), *_selection(self.records))
        return table


def field_table(*headers: str) -> Table:
    """A table with one field a row, whose figures are never cut short for a long name's sake."""
    figures = (Column(header, justify="right", no_wrap=True) for header in headers)
    return Table(Column("Field", overflow="fold"), *figures, box=SIMPLE_HEAD, pad_edge=False)


def shown(value: Any) -> str:
    """A value or a context as people read it: plain text as it is, all else as JSON."""
    if isinstance(value, str) and value.isprintable():
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def cell(estimate: Estimate | None) -> Text:
    if estimate is None:
        return Text("–")
    interval = f"\n{estimate.low:.2f}–{estimate.high:.2f}"
    return Text.assemble(f"{estimate.value:.3f}", (interval, "dim"))


def _selection(selection: Selection) -> tuple[Text, Text]:
    return cell(selection.answered), cell(selection.error)
