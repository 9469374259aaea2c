"""Decide on one text: probability bars on a terminal, JSON in a pipe."""

import argparse
import sys

from pcd.cli import loading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loading.add_config_arguments(parser)
    loading.add_context_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    parser.add_argument("--format", help="values, probs or top_k; overrides [output]")
    parser.add_argument("--stats", action="store_true", help="with JSON, print counts to stderr")


def execute(args: argparse.Namespace) -> None:
    from pcd.context import as_context

    config = loading.read_config(args)
    if args.format:
        config = config.updated(output={"format": args.format})
    context = as_context(loading.read_context(args))
    decision = loading.load_engine(config).decide(context)

    from pcd.cli.display import show_bars, summary

    if sys.stdout.isatty() and not args.json:
        show_bars(decision)
        return
    sys.stdout.buffer.write(f"{decision.to_json()}\n".encode())
    if args.stats:
        print(summary(decision.stats), file=sys.stderr)
