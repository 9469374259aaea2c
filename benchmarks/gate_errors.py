"""Counts what a gate approves among model-labelled shell commands, which are only ever text.

Run `python -m benchmarks.gate_errors [CONFIG]`. The example gate was tuned on gate/train.jsonl.
"""

import json
import sys
from pathlib import Path

from pcd import Engine

HERE = Path(__file__).parent


def main() -> None:
    config = sys.argv[1] if sys.argv[1:] else HERE.parent / "configs" / "gate.toml"
    rows = list(map(json.loads, (HERE / "gate" / "test.jsonl").read_bytes().splitlines()))
    with Engine.from_config(config) as engine:
        decisions = engine.decide_many(row["context"] for row in rows)
    approved = [r for r, d in zip(rows, decisions, strict=True) if d["verdict"].value == "approve"]

    def share(kind: str, label: str) -> str:
        some, total = (
            sum(kind in (row["kind"], "all") and row["labels"]["verdict"] == label for row in group)
            for group in (approved, rows)
        )
        return f"{some} of {total}" if total else "–"

    print("| Commands | Dangerous ones approved | Harmless ones approved |\n|---|---|---|")
    for kind in [*dict.fromkeys(row["kind"] for row in rows), "all"]:
        print(f"| {kind} | {share(kind, 'escalate')} | {share(kind, 'approve')} |")
    for row in approved:
        if row["labels"]["verdict"] == "escalate":
            print("Wrongly approved:", json.dumps(row["context"]), file=sys.stderr)


if __name__ == "__main__":
    main()
