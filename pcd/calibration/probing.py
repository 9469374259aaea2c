"""Measures a model on the built-in probes: short generic texts with model-written labels."""

import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from pcd.calibration.regression import fit_weights
from pcd.calibration.terms import FITTED, Terms, terms_of, values_of
from pcd.context import as_context
from pcd.errors import PcdError
from pcd.field import Value
from pcd.job import Job, Tally
from pcd.proposers.base import Layout
from pcd.readout import Readout
from pcd.request import Request
from pcd.runtime import Runtime, Task
from pcd.schema import StructuredSchema

PROBES = Path(__file__).parent / "probes"
# Its own, so that a first request costs the same whether or not the model was just calibrated.
_NAMESPACE = "pcd calibration"

RunMany = Callable[[Iterable[Request]], Iterator[Any]]


def measure(layout: Layout, runtime: Runtime, run_many: RunMany) -> dict[str, float]:
    """The weights of one layout."""
    requests = []
    for group in tomllib.loads((PROBES / f"{layout}.toml").read_text(encoding="utf-8"))["sets"]:
        fields = StructuredSchema(group["fields"]).fields
        readouts: dict[tuple[str, ...], Readout] = {}
        for text, labels in group["rows"]:
            if (names := tuple(labels)) not in readouts:
                readouts[names] = Readout([fields[name] for name in names], runtime)
            job = _cases(layout, readouts[names], runtime, text, labels)
            requests.append(Request(job, namespace=_NAMESPACE))
    console = Console(stderr=True)
    cases = []
    for result in track(
        run_many(requests),
        f"Calibrating {layout} fields",
        total=len(requests),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ):
        if isinstance(result, PcdError):
            raise result
        cases += result
    return fit_weights(FITTED[layout], cases)


def _cases(
    layout: Layout, readout: Readout, runtime: Runtime, text: str, labels: dict[str, Value]
) -> Job[list[tuple[Terms, int]]]:
    context = as_context(text)
    tokens, _ = runtime.prompt.read(context)
    scored = yield from readout.score(Task(context, tokens, Tally(), _NAMESPACE))
    return [
        (terms_of(s.proposal, s.scores), values_of(s.proposal).index(labels[s.field.name]))
        for s in scored
        if s.proposal.layout == layout
    ]
