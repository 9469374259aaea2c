"""What the commands that read a table share: their arguments, and progress bars."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pcd.schema import StructuredSchema
    from pcd.tables.labelled import LabelledRow
    from pcd.tables.options import ReadOptions


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, JSON Lines, Parquet or xlsx")
    group = parser.add_argument_group("reading FILE")
    group.add_argument("--text-column", metavar="COLUMN", help="by default, context or text")
    group.add_argument(
        "--template", type=_unescaped, help=r"combines columns, as in '{subject}\n{body}'"
    )
    group.add_argument("--encoding", default="utf-8", help="by default, UTF-8")
    group.add_argument("--separator", type=_unescaped, help="of a CSV file; by default, detected")
    group.add_argument("--sheet", help="of a workbook in which several have text")
    group.add_argument("--header-line", type=int, metavar="N", help="where the header is")


def add_labelled_arguments(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument(
        "--label",
        type=_label,
        action="append",
        default=[],
        metavar="FIELD=COLUMN",
        help="the column with a field's labels; by default, the one named like the field",
    )


def read_options(args: argparse.Namespace) -> "ReadOptions":
    from pcd.tables.options import ReadOptions, TextSource

    return ReadOptions(
        text=TextSource(args.text_column, args.template),
        encoding=args.encoding,
        separator=args.separator,
        sheet=args.sheet,
        header_line=args.header_line,
    )


def read_rows(args: argparse.Namespace, schema: "StructuredSchema | None") -> "list[LabelledRow]":
    from pcd.tables.labelled import read_labelled

    return read_labelled(args.file, schema, read_options(args), dict(args.label))


@contextmanager
def show_steps() -> Iterator[Callable[[str, int, int], None]]:
    """Draws the current step's bar on a terminal, and keeps a pipe's standard error clean."""
    from tqdm import tqdm

    def show(step: str, done: int, total: int) -> None:
        if not bar.disable and (bar.desc, bar.total) != (step, total):
            bar.set_description_str(step, refresh=False)
            bar.reset(total)
        bar.update(done - bar.n)

    with tqdm(leave=False, disable=None, miniters=1, delay=0.01) as bar:
        yield show


def _unescaped(text: str) -> str:
    """A shell makes it hard to type a line break or a tab."""
    return text.replace(r"\n", "\n").replace(r"\t", "\t")


def _label(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not field or not column:
        raise argparse.ArgumentTypeError("expected FIELD=COLUMN")
    return field, column
