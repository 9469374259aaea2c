"""Finds a model's calibration: in a named file, in the package, on disk, or else by probing."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

import attrs

from pcd.backends.fingerprint import fingerprint
from pcd.calibration import corpus
from pcd.calibration.probing import RunMany, measure
from pcd.calibration.record import Record, Subject
from pcd.calibration.scaling import Calibration, Source
from pcd.calibration.terms import FITTED
from pcd.embedder import DEFAULT_EMBEDDER, DEFAULT_FINGERPRINT
from pcd.errors import ModelError, PcdError
from pcd.proposers.base import Layout
from pcd.runtime import Runtime

SHIPPED = Path(__file__).parent / "shipped"
LAYOUTS_VERSION = 1
"""Raise it when a proposer asks in a new way, so that saved calibrations lapse."""

_log = logging.getLogger("pcd")


def calibrated(runtime: Runtime, run_many: RunMany) -> Runtime:
    """`runtime` with the calibration that its config asks for."""
    settings = runtime.config.engine
    found = () if settings.calibration == "off" else _find(runtime, run_many)
    return attrs.evolve(runtime, calibration=Calibration(settings.temperature, *found))


def subject_of(runtime: Runtime) -> Subject:
    asked = repr((LAYOUTS_VERSION, runtime.prompt.prefix, corpus.digest()))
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


def _find(runtime: Runtime, run_many: RunMany) -> tuple[Record, Source]:
    subject, setting = subject_of(runtime), runtime.config.engine.calibration
    if setting not in ("auto", "thorough"):
        record = Record.read(setting)
        if changed := record.subject.differences(subject):
            raise ModelError(
                f"the calibration {setting} was made with another {' and '.join(changed)}; "
                'set calibration = "auto" in [engine] to make a new one'
            )
        return _within_depth(record, setting, runtime), "file"
    for record in map(Record.read, sorted(SHIPPED.glob("*.json"))):
        if not record.subject.differences(subject):
            return record, "shipped"
    path = saved_folder() / f"{subject.key}.json"
    saved = Record(runtime.model.name, subject, {})
    with suppress(ModelError):  # A file that is missing or damaged is made anew.
        saved = _within_depth(Record.read(path), path, runtime)
    record = complete(saved, runtime, run_many)
    if record != saved:
        _keep(record, path)
    return record, "probes"


def _within_depth(record: Record, path: str | Path, runtime: Runtime) -> Record:
    if record.judge and record.judge.layer > runtime.model.layers:
        raise ModelError(f"the calibration {path} reads a layer that the model lacks")
    return record


def complete(record: Record, runtime: Runtime, run_many: RunMany) -> Record:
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
            record = measure(record, layout, runtime, run_many)
        except PcdError as error:
            _log.warning("The %s layout stays uncalibrated: %s", layout, error)
    return record


def _keep(record: Record, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        record.save(path)
    except (OSError, PcdError) as error:
        _log.warning("The calibration cannot be kept, so the next start repeats it: %s", error)
