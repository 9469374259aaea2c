"""pcd and each rival on the same rows, with the same model and precision."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

import attrs
import pytest

from benchmarks import decisions, workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.rivals.base import Answers, Refusal, Rival
from benchmarks.rivals.floor import Floor
from benchmarks.settings import Model
from benchmarks.workloads import WARM_UP, Question, Row, Workload
from pcd import Engine, StructuredSchema
from pcd.core.request import Job, Request

T = TypeVar("T")

# The fewest fields at which the peers' one prompt a field should cost them eight times as much.
MANY_FIELDS = 12
FLOOR_ROUNDS = 5
WARM_UP_QUESTION = Question("calm", "Is the writer calm?", (True, False), ())


def peer_target(workload: Workload) -> Target:
    if workload.name == "boolq":  # Everyone must prefill its long text.
        return Target(at_least=1.5)
    return Target(at_least=8 if len(workload.schema) >= MANY_FIELDS else 2)


def target_of(rival: str, workload: Workload) -> Target:
    if rival in ("anyjev", "brier", "llm2jev"):
        return peer_target(workload)
    if rival == "generate" and workload.name in ("fraud", "code_audit", "support_triage"):
        return Target(at_least=12)
    # With many fields, the schema is the larger part of the original's prompt.
    if rival == "original" and len(workload.schema) >= MANY_FIELDS:
        return Target(at_least=2)
    return Target()


@attrs.frozen
class Entry:
    """A rival's class, by its path under benchmarks.rivals, and the backends it runs on."""

    path: str
    backends: tuple[str, ...] = ("torch", "mlx")


RIVALS = {
    "original": Entry("original:Original"),
    "anyjev": Entry("peers:Anyjev", ("torch",)),
    "brier": Entry("peers:Brier", ("torch",)),
    "llm2jev": Entry("peers:Llm2jev"),
    "llguidance": Entry("autoregressive:Llguidance"),
    "generate": Entry("autoregressive:Generate"),
    "llama.cpp": Entry("llama_cpp:LlamaCpp", ("torch",)),
}


@pytest.fixture(
    params=[*workloads.SCENARIOS, *workloads.DATA_SETS],
    # `-k scenario` then picks the published table.
    ids=lambda name: f"scenario_{name}" if name in workloads.SCENARIOS else name,
)
def workload(request: pytest.FixtureRequest) -> Workload:
    return workloads.load(request.param)


@pytest.fixture(scope="module", params=RIVALS)
def rival(request: pytest.FixtureRequest, model: Model) -> Iterator[tuple[str, Rival]]:
    """Only one rival's copy of the model is in memory at a time."""
    name, entry = request.param, RIVALS[request.param]
    if model.backend not in entry.backends:
        pytest.skip(f"{name} does not run on {model.backend}")
    try:
        loaded = pkgutil.resolve_name(f"benchmarks.rivals.{entry.path}")(model)
    except Refusal as refusal:
        pytest.skip(f"{name}: {refusal}")
    with closing(loaded):
        loaded.prepare([WARM_UP_QUESTION])(WARM_UP)
        yield name, loaded


def on_its_thread(engine: Engine, work: Callable[[], T]) -> T:
    """A second thread would start a second OpenMP team, which slows the engine's small steps."""

    def job() -> Job[T]:
        yield []
        return work()

    result: T = engine.run(Request(job()))
    return result


@pytest.fixture(scope="module")
def floor(engine: Engine, model: Model) -> Floor:
    if (model.backend, model.device) != ("torch", "cpu"):
        pytest.skip("the floor is for torch on a CPU")
    return on_its_thread(engine, partial(Floor, model))


def test_pcd(record: Recorder, engine: Engine, workload: Workload) -> None:
    schema = StructuredSchema(workload.schema)
    decisions.time(record, workload.title, "pcd", engine, schema, workload.rows)


def test_against_the_floor(
    record: Recorder, floor: Floor, engine: Engine, model: Model, workload: Workload, namespace: str
) -> None:
    """Turn by turn, since over a minute a shared machine drifts by more than the margin."""
    decide = partial(engine.decide, schema=StructuredSchema(workload.schema), namespace=namespace)
    decide(WARM_UP)
    ratios = []
    for context in workload.contexts[:FLOOR_ROUNDS]:
        stats = decide(context).stats
        bare = on_its_thread(engine, partial(floor.milliseconds, stats.tokens_computed))
        ratios.append(stats.elapsed_ms / bare)
    title = f"pcd ÷ floor, {workload.title}"
    record.figure(title, "pcd", model, ratios, "times", target=Target(under=1.25))


def test_rival(
    record: Recorder, rival: tuple[str, Rival], model: Model, workload: Workload
) -> None:
    name, loaded = rival
    try:
        decide = loaded.prepare(workload.questions)
    except Refusal as refusal:
        record.figure(workload.title, name, model, [], "ms", note=f"refused: {refusal}")
        return
    record.time(
        workload.title,
        name,
        model,
        lambda row: decide(row.context),
        workload.rows,
        accuracy=Row.accuracy if workload.rows[0].labels else None,
        note=partial(invalid_replies, workload.questions),
        target=target_of(name, workload),
    )


def invalid_replies(questions: list[Question], replies: list[Answers]) -> str:
    count = sum(any(reply.get(q.name) not in q.values for q in questions) for reply in replies)
    return f"{count} invalid" if count else ""
