"""Decide on one text: probability bars on a terminal, JSON in a pipe."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcd.cli import loading
from pcd.errors import PcdError

if TYPE_CHECKING:
    from pcd.output.decision import Decision

_DEFAULT_TIMEOUT = 30.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loading.add_config_arguments(parser)
    loading.add_context_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    parser.add_argument("--format", help="values, probs or top_k; overrides [output]")
    parser.add_argument("--stats", action="store_true", help="with JSON, print counts to stderr")
    parser.add_argument(
        "--server", metavar="URL", help="ask pcd serve; CONFIG may then be a name that it serves"
    )
    parser.add_argument(
        "--timeout",
        metavar="S",
        type=float,
        help=f"with --server, the seconds to wait (default: {_DEFAULT_TIMEOUT:g})",
    )


def execute(args: argparse.Namespace) -> None:
    bars = sys.stdout.isatty() and not args.json
    if args.server is None:
        decision = _decide_here(args)
        if not bars:
            _write(decision.to_json())
    else:
        reply = _ask_server(args)
        if not bars:
            _write(json.dumps(reply["output"], ensure_ascii=False))
        if not (bars or args.stats):
            return  # A hook's path ends here, having imported only the standard library.
        decision = _as_decision(reply)

    from pcd.cli.display import show_bars, summary

    if bars:
        show_bars(decision)
    elif args.stats:
        print(summary(decision.stats), file=sys.stderr)


def _write(document: str) -> None:
    sys.stdout.buffer.write(f"{document}\n".encode(errors="backslashreplace"))


def _decide_here(args: argparse.Namespace) -> "Decision":
    from pcd.prompt.context import as_context

    if args.timeout is not None:
        raise PcdError("--timeout is the time to wait for a server, and needs --server")
    config = loading.read_config(args)
    if args.format:
        config = config.updated(output={"format": args.format})
    context = as_context(loading.read_context(args))
    return loading.load_engine(config, once=True).decide(context)


def _ask_server(args: argparse.Namespace) -> dict[str, Any]:
    from pcd.client import Client

    if args.fitted is not None:
        raise PcdError("--fitted cannot go with --server; serve a config that names the file")
    client = Client(args.server, _DEFAULT_TIMEOUT if args.timeout is None else args.timeout)
    # Only the spelling decides, so that no file in the working folder can stand in for a name.
    path = Path(args.config)
    config = args.config if args.config == path.stem else path
    return client.decide(
        loading.read_context(args),
        config,
        output={"format": args.format} if args.format else None,
        engine=loading.model_options(args),
    )


def _as_decision(reply: dict[str, Any]) -> "Decision":
    from pcd.output.decision import Decision
    from pcd.output.result import FieldResult, OutputConfig, Stats
    from pcd.schema.field import Field

    def result(name: str, report: dict[str, Any]) -> FieldResult:
        report["probs"] = {entry["value"]: entry["prob"] for entry in report["probs"]}
        # The real field stays on the server, and bars need only its name.
        field = Field(name=name, type="string", path=(name,))
        return FieldResult(**report, field=field)

    fields = {name: result(name, report) for name, report in reply["fields"].items()}
    return Decision(fields, Stats(**reply["stats"]), OutputConfig())
