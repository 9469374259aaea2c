"""Measure answers against labels: a table on a terminal, JSON in a pipe, and an HTML report."""

import argparse
import sys

from pcd.cli import loading, tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loading.add_config_arguments(parser)
    tables.add_labelled_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    parser.add_argument("--html", metavar="PAGE", help="also write a report with plots")


def execute(args: argparse.Namespace) -> None:
    from rich.console import Console

    from pcd.atomic import check_output, draft_of
    from pcd.evaluation import evaluate
    from pcd.evaluation.examples import read_examples

    config = loading.read_config(args)
    rows = tables.read_rows(args, config.fields)
    read_examples(rows, config.fields)  # Before the wait for a model.
    if args.html:
        check_output(args.html, lambda old: old.suffix.lower() in (".html", ".htm"))
    engine = loading.load_engine(config)
    with tables.show_steps() as progress:
        report = evaluate(engine, rows, progress=progress)
    if sys.stdout.isatty() and not args.json:
        Console().print(report)
    else:
        print(report.to_json())
    if args.html:
        with draft_of(args.html) as draft:
            draft.write_text(report.to_html(), encoding="utf-8", errors="backslashreplace")
