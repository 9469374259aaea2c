"""Measures a model on the built-in probes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from rich.console import Console
from rich.progress import track

from pcd.calibration.corpus import Probe, probes_for
from pcd.calibration.record import Record
from pcd.calibration.regression import Case, fit_judge, fit_weights
from pcd.calibration.terms import FITTED, terms_of, values_of
from pcd.context import as_context
from pcd.errors import PcdError
from pcd.field import Field
from pcd.job import Job, Tally
from pcd.proposers.base import Layout
from pcd.readout import Readout, Scored
from pcd.request import Request
from pcd.runtime import Runtime, Task
from pcd.tokens import Floats

# Its own, so that a first request costs the same whether or not the model was just calibrated.
_NAMESPACE = "pcd calibration"
# Earlier layers have not yet weighed the question, and later ones are busy with the next word.
_JUDGE_DEPTH = 5 / 8

RunMany = Callable[[Iterable[Request]], Iterator[Any]]


def measure(record: Record, layout: Layout, runtime: Runtime, run_many: RunMany) -> Record:
    """`record` with the calibration of one more layout."""
    layer = max(1, round(runtime.model.layers * _JUDGE_DEPTH))
    probes = probes_for(layout, record.subject.thorough)
    results = zip(probes, _run(probes, layout, layer, runtime, run_many), strict=True)
    asked = [(p, s) for p, scored in results for s in scored if s.proposal.layout == layout]
    cases = [_case(probe, scored, scored.scores) for probe, scored in asked]
    if layout == "boolean":
        states = np.array([scored.state for _, scored in asked])
        judge, held_out = fit_judge(layer, cases, states, [probe.group for probe, _ in asked])
        # A judge is too sure of the probes that it learnt from, so the slope rests on the others.
        pairs = zip(asked, held_out, strict=True)
        cases = [_case(*pair, np.array([odds, 0])) for pair, odds in pairs]
        record = attrs.evolve(record, judge=judge)
    weights = fit_weights(FITTED[layout], cases)
    return attrs.evolve(record, weights=record.weights | {layout: weights})


def _run(
    probes: Sequence[Probe], layout: Layout, layer: int, runtime: Runtime, run_many: RunMany
) -> Iterator[list[Scored]]:
    readouts: dict[tuple[Field, ...], Readout] = {}

    def job(probe: Probe) -> Job[list[Scored]]:
        if (fields := tuple(probe.labels)) not in readouts:
            readouts[fields] = Readout(fields, runtime, layer)
        context = as_context(probe.text)
        tokens, _ = runtime.prompt.read(context)
        return (yield from readouts[fields].score(Task(context, tokens, Tally(), _NAMESPACE)))

    console = Console(stderr=True)
    for result in track(
        run_many(Request(job(probe), namespace=_NAMESPACE) for probe in probes),
        f"Calibrating {layout} fields",
        total=len(probes),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ):
        if isinstance(result, PcdError):
            raise result
        yield result


def _case(probe: Probe, scored: Scored, scores: Floats) -> Case:
    label, proposal = probe.labels[scored.field], scored.proposal
    index = values_of(proposal).index(label)
    return Case(terms_of(proposal, scores), index, probe.weights.get(label, 1.0))
