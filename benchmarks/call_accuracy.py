"""Counts the tool calls that are valid and exactly right: `python -m benchmarks.call_accuracy`."""

import argparse

import jsonschema

from benchmarks import tool_rows
from benchmarks.rivals.tool_calls import StockCaller
from benchmarks.settings import Model
from pcd import Engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--rows", type=int, help="use the first rows only")
    parser.add_argument("--grammar", action="store_true", help="the stock model under a grammar")
    args = parser.parse_args()
    engine = Engine.load(args.model)
    rival = StockCaller(Model.of(engine)) if args.grammar else None
    valid = right = 0
    for count, row in enumerate(tool_rows.read()[: args.rows], 1):
        if rival:
            name, arguments = rival.constrained(row.tools)(row.context)
        else:
            call = engine.call(row.context, row.tools)
            name, arguments = call.name, call.arguments
        schemas = [tool["parameters"] for tool in row.tools if tool["name"] == name]
        valid += any(jsonschema.Draft202012Validator(s).is_valid(arguments) for s in schemas)
        right += row.is_right((name, arguments))
        print(f"{count} rows, {valid} valid, {right} right\t{name} {arguments}", flush=True)


if __name__ == "__main__":
    main()
