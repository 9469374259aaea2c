"""Makes a calibration that ships with the package. Run it after changing a format or the probes.

python -m benchmarks.ship_calibration MODEL FORMAT

For any format but the worksheet, it prints how each kind of task fares when it is left out.
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import attrs
import numpy as np

from pcd import Engine
from pcd.calibration.record import SHIPPED, Record
from pcd.calibration.regression import Case, fit_for_unseen_tasks, splits
from pcd.calibration.terms import FITTED, logits_of
from pcd.decoding.autocalibrate import complete, subject_of
from pcd.decoding.probing import task_cases
from pcd.evaluation.metrics import Outcome, measure
from pcd.formats import WORKSHEET
from pcd.proposers.base import Layout


def print_left_out(cases: Mapping[Layout, list[Case]]) -> None:
    by_kind: dict[str, list[Outcome]] = defaultdict(list)
    for layout, found in cases.items():
        for own, others in splits(found):
            # A layout with one kind of task has no other to be fitted on, and is not shown.
            weights = fit_for_unseen_tasks(layout, others) if others else {}
            for case in own if others else ():
                logits = logits_of(case.terms, weights)
                prob = float(np.exp(logits.max() - np.logaddexp.reduce(logits)))
                outcome = Outcome(0, "", case.label, int(logits.argmax()), prob, 0.0, False)
                by_kind[Path(str(case.group)).name].append(outcome)
    print("| Kind of task | Questions | Right | ECE |\n|---|---|---|---|")
    everything = [outcome for outcomes in by_kind.values() for outcome in outcomes]
    for kind, outcomes in [*sorted(by_kind.items()), ("all", everything)]:
        report = measure(outcomes)
        print(f"| {kind} | {report.rows} | {report.accuracy.value:.2f} | {report.ece.value:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("format")
    args = parser.parse_args()
    with Engine.load(args.model, calibration="off", prompt_format=args.format) as engine:
        subject = attrs.evolve(subject_of(engine.runtime), thorough=True)
        record = Record(args.model, subject, {}, prompt_format=args.format)
        if args.format == WORKSHEET:
            record = complete(record, engine.runtime, engine.run_many)
        else:
            cases = {key: task_cases(key, True, engine.runtime, engine.run_many) for key in FITTED}
            weights = {key: fit_for_unseen_tasks(key, cases[key]) for key in FITTED}
            record = attrs.evolve(record, weights=weights)
            print_left_out(cases)
    record.save(SHIPPED / f"{Path(args.model).name}.json")


if __name__ == "__main__":
    main()
