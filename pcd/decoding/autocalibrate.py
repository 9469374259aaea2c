"""Finds a model's calibration: in a named file, in the package, on disk, or else by probing."""

import hashlib
import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import attrs
import numpy as np
from tqdm import tqdm

from pcd.calibration import corpus
from pcd.calibration.corpus import LAYOUTS_VERSION, Probe, probes_for
from pcd.calibration.record import SHIPPED, Record, Subject
from pcd.calibration.regression import Case, fit_judge, fit_weights
from pcd.calibration.scaling import Calibration, Source
from pcd.calibration.terms import FITTED, terms_of, values_of
from pcd.core.request import Job
from pcd.decoding.choice import ChoiceSolver, Scored
from pcd.decoding.decider import Decider
from pcd.decoding.runtime import RequestInputs, Runtime
from pcd.errors import ModelError, PcdError
from pcd.models.embedder import DEFAULT_EMBEDDER, DEFAULT_FINGERPRINT
from pcd.models.files import fingerprint
from pcd.proposers.base import Layout
from pcd.tokens import Floats

_log = logging.getLogger("pcd")

# Its own, so that a first request costs the same whether or not the model was just calibrated.
_NAMESPACE = "pcd calibration"
# Earlier layers have not yet weighed the question, and later ones are busy with the next word.
_JUDGE_DEPTH = 5 / 8


def calibrated(runtime: Runtime, engine: Decider) -> Runtime:
    """`runtime` with the calibration that its config asks for."""
    settings = runtime.config.engine
    found = () if settings.calibration == "off" else _find(runtime, engine)
    return attrs.evolve(runtime, calibration=Calibration(settings.temperature, *found))


def subject_of(runtime: Runtime) -> Subject:
    asked = repr((LAYOUTS_VERSION, runtime.prompt.instructions, corpus.digest()))
    prompt = hashlib.sha256(asked.encode()).hexdigest()
    embedder = None
    if runtime.embedder:  # The default one is known without fetching it.
        usual = runtime.embedder.source == DEFAULT_EMBEDDER
        embedder = DEFAULT_FINGERPRINT if usual else runtime.embedder.fingerprint
    model, settings = runtime.model, runtime.config.engine
    thorough = settings.calibration == "thorough"
    return Subject(
        fingerprint(model.folder), model.dtype, settings.quantize, prompt, embedder, thorough
    )


def saved_folder() -> Path:
    """Beside the downloaded models, so that `HF_HOME` moves both."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "pcd", "calibration")


def _find(runtime: Runtime, engine: Decider) -> tuple[Record, Source]:
    subject, setting = subject_of(runtime), runtime.config.engine.calibration
    if setting not in ("auto", "thorough"):
        record = Record.read(setting)
        if changed := record.subject.differences(subject):
            raise ModelError(
                f"the calibration {setting} was made with another {' and '.join(changed)}; "
                'set calibration = "auto" in [engine] to make a new one'
            )
        return _within_depth(record, setting, runtime), "file"
    judged = runtime.capabilities.hidden_states
    for record in map(Record.read, sorted(SHIPPED.glob("*.json"))):
        if not record.subject.differences(subject) and (judged or not record.judge):
            return record, "shipped"
    path = saved_folder() / f"{subject.key}{'' if judged else '-unjudged'}.json"
    saved = Record(runtime.model.name, subject, {})
    with suppress(ModelError):  # A file that is missing or damaged is made anew.
        saved = _within_depth(Record.read(path), path, runtime)
    record = complete(saved, runtime, engine)
    if record != saved:
        _keep(record, path)
    return record, "probes"


def _within_depth(record: Record, path: str | Path, runtime: Runtime) -> Record:
    if record.judge and record.judge.layer > runtime.model.layers:
        raise ModelError(f"the calibration {path} reads a layer that the model lacks")
    return record


def complete(record: Record, runtime: Runtime, engine: Decider) -> Record:
    """Measures the layouts that `record` lacks. One that cannot be measured stays uncalibrated."""
    drafted = {layout for layout, terms in FITTED.items() if "prior" in terms}
    missing: list[Layout] = [
        layout
        for layout in FITTED
        if layout not in record.weights and (runtime.embedder or layout not in drafted)
    ]
    if missing:
        _log.warning('Calibrating %s, once; calibration = "off" skips this.', record.name)
    for layout in missing:
        try:
            if runtime.embedder and layout in drafted:
                runtime.embedder.embed([])  # It fails once here, and not once a probe.
            record = measure(record, layout, runtime, engine)
        except PcdError as error:
            _log.warning("The %s layout stays uncalibrated: %s", layout, error)
    return record


def _keep(record: Record, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        record.save(path)
    except (OSError, PcdError) as error:
        _log.warning("The calibration cannot be kept, so the next start repeats it: %s", error)


def measure(record: Record, layout: Layout, runtime: Runtime, engine: Decider) -> Record:
    """`record` with the calibration of one more layout."""
    judged = layout == "boolean" and runtime.capabilities.hidden_states
    layer = max(1, round(runtime.model.layers * _JUDGE_DEPTH))
    probes = probes_for(layout, record.subject.thorough)
    solver = cache(partial(ChoiceSolver, runtime=runtime, layer=layer if judged else None))

    def score(probe: Probe, inputs: RequestInputs) -> Job[list[Scored]]:
        return solver(tuple(probe.labels)).score(inputs)

    found = engine.run_many(engine.request(p.text, partial(score, p), _NAMESPACE) for p in probes)
    results = []
    for result in tqdm(found, f"Calibrating {layout} fields", len(probes), False, disable=None):
        if isinstance(result, PcdError):
            raise result
        results.append(result)
    asked = [(p, s) for p, scored in zip(probes, results, strict=True) for s in scored]
    asked = [(probe, scored) for probe, scored in asked if scored.proposal.layout == layout]
    cases = [_case(probe, scored, scored.scores) for probe, scored in asked]
    if judged:
        states = np.array([scored.state for _, scored in asked])
        judge, held_out = fit_judge(layer, cases, states, [probe.group for probe, _ in asked])
        # A judge is too sure of the probes that it learnt from, so the slope rests on the others.
        pairs = zip(asked, held_out, strict=True)
        cases = [_case(*pair, np.array([odds, 0])) for pair, odds in pairs]
        record = attrs.evolve(record, judge=judge)
    weights = fit_weights(FITTED[layout], cases)
    return attrs.evolve(record, weights=record.weights | {layout: weights})


def _case(probe: Probe, scored: Scored, scores: Floats) -> Case:
    label, proposal = probe.labels[scored.field], scored.proposal
    index = values_of(proposal).index(label)
    return Case(terms_of(proposal, scores), index, probe.weights.get(label, 1.0))
