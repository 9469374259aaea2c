"""Counts the tool calls that are valid and exactly right: `python -m benchmarks.call_accuracy`."""

import argparse
from collections.abc import Callable
from operator import attrgetter

import jsonschema

from benchmarks import tool_rows
from benchmarks.rivals.tool_calls import StockCaller
from benchmarks.settings import Model
from benchmarks.tool_rows import Reply, ToolRow
from pcd import Engine


def _with_pcd(model: str | None) -> Callable[[ToolRow], Reply]:
    engine = Engine.load(model)
    return lambda row: attrgetter("name", "arguments")(engine.call(row.context, row.tools))


def _under_grammar(model: str | None) -> Callable[[ToolRow], Reply]:
    rival = StockCaller(Model.of(Engine.load(model)))
    return lambda row: rival.constrained(row.tools)(row.context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--rows", type=int, help="use the first rows only")
    parser.add_argument("--grammar", action="store_true", help="the stock model under a grammar")
    args = parser.parse_args()
    call = (_under_grammar if args.grammar else _with_pcd)(args.model)
    valid = right = 0
    for count, row in enumerate(tool_rows.read()[: args.rows], 1):
        name, arguments = call(row)
        schemas = [tool["parameters"] for tool in row.tools if tool["name"] == name]
        valid += any(jsonschema.Draft202012Validator(s).is_valid(arguments) for s in schemas)
        right += row.is_right((name, arguments))
        print(f"{count} rows, {valid} valid, {right} right\t{name} {arguments}", flush=True)


if __name__ == "__main__":
    main()
