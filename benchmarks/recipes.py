"""Measures each recipe on the labelled samples beside it: `python -m benchmarks.recipes`."""

import argparse
from pathlib import Path

from pcd import Config, Engine
from pcd.tables.labelled import read_labelled

RECIPES = Path(__file__).parent.parent / "configs" / "recipes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    with Engine.load(parser.parse_args().model) as engine:
        print(
            "| Recipe | Field | Right (95% interval) | Commonest label | ECE |\n" + "|---" * 5 + "|"
        )
        for file in sorted(RECIPES.glob("*.toml")):
            schema = Config.read(file).fields
            report = engine.evaluate(read_labelled(file.with_suffix(".jsonl"), schema), schema)
            for name, field in report.fields.items():
                figures = f"{field.accuracy} | {field.majority.value:.2f} | {field.ece.value:.2f}"
                print(f"| {file.stem} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
