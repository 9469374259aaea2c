"""What HTTP costs: time added to a decision, throughput with many clients, and a hook's start."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import attrs
import pytest

from benchmarks import workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model, Settings
from benchmarks.workloads import WARM_UP
from pcd import Engine
from pcd.output.result import Stats
from pcd.server import catalog
from pcd.server.listener import serving
from pcd.server.service import Service
from pcd.server.settings import Settings as ServerSettings

CLIENTS = 32
FRAUD = workloads.CONFIGS / "fraud.toml"


@attrs.frozen
class Server:
    url: str
    answered: list[Stats]

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(self.url.removeprefix("http://")))

    def time_added(self, request: Callable[[str], object], context: str) -> float:
        """The milliseconds that a request takes beyond the engine's own time for it."""
        start = time.perf_counter()
        request(context)
        return 1000 * (time.perf_counter() - start) - self.answered.pop().elapsed_ms


@pytest.fixture
def server(small_engine: Engine, monkeypatch: pytest.MonkeyPatch) -> Iterator[Server]:
    service = Service(ServerSettings(), catalog.by_name([catalog.Served.read(FRAUD)]))
    service.start(small_engine)
    answered: list[Stats] = []
    count = service.metrics.count

    def keep(stats: Stats) -> None:
        count(stats)
        answered.append(stats)

    monkeypatch.setattr(service.metrics, "count", keep)
    with serving(service, "127.0.0.1", 0) as url:
        yield Server(url, answered)


def post(connection: HTTPConnection, path: str, body: object, key: str) -> None:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    response = connection.getresponse()
    reply = json.load(response)
    assert response.status == 200, reply


def fraud_request(path: str) -> Callable[[str], dict[str, Any]]:
    """The fraud scenario's questions in one of the protocols, as a function of the context."""
    workload = workloads.load("fraud")
    asked = workload.questions
    system_one = {
        q.name: {"type": "noul", "instructions": q.text}
        | ({} if q.is_boolean else {"type": "choice", "criteria": dict.fromkeys(q.values)})
        for q in asked
    }
    decisions = [
        {"type": "predicate", "name": q.name, "instructions": q.text}
        | ({} if q.is_boolean else {"type": "choice", "choices": [{"value": v} for v in q.values]})
        for q in asked
    ]
    key, rest = {
        "/v1/decide": ("context", {"schema": workload.schema}),
        "/v1/systemone": ("state", {"model": "jev-latest", "questions": system_one}),
        "/v1/decisions": ("input", {"model": "gpt-6-luna", "questions": decisions}),
    }[path]
    return lambda context: {key: context, **rest}


def fraud_contexts(count: int) -> list[str]:
    samples = workloads.load("fraud").contexts
    return [f"{i}. {samples[i % len(samples)]}" for i in range(count)]


@pytest.mark.parametrize("path", ["/v1/decide", "/v1/systemone", "/v1/decisions"])
def test_http_overhead(
    record: Recorder, server: Server, small_model: Model, settings: Settings, path: str
) -> None:
    body = fraud_request(path)
    with server.connect() as connection:

        def request(context: str) -> None:
            post(connection, path, body(context), key=path)

        request(WARM_UP)
        contexts = fraud_contexts(min(settings.rounds, 15))
        values = [server.time_added(request, context) for context in contexts]
    title = f"Time that HTTP adds, {path}, 4 fields"
    record.figure(title, "pcd serve", small_model, values, "ms", target=Target(under=2))


def test_throughput(
    record: Recorder, server: Server, small_engine: Engine, small_model: Model, settings: Settings
) -> None:
    workload = workloads.load("sms_spam")
    size, rounds = min(settings.rows, 4 * CLIENTS), min(settings.rounds, 3)

    def direct(contexts: Sequence[str]) -> None:
        small_engine.decide_many(contexts, workload.schema, namespace="direct")

    def over_http(contexts: Sequence[str]) -> None:
        remaining = iter(contexts)

        def client(_: int) -> None:
            with server.connect() as connection:
                for context in remaining:
                    body = {"context": context, "schema": workload.schema}
                    post(connection, "/v1/decide", body, key="clients")

        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, range(CLIENTS)))

    rates: dict[Callable[[Sequence[str]], None], list[float]] = {direct: [], over_http: []}
    for way in rates:
        way([WARM_UP])
    for index in range(rounds):
        contexts = workload.contexts[index * size :][:size]
        for way in list(rates)[:: (-1) ** index]:  # Each goes first in turn.
            start = time.perf_counter()
            way(contexts)
            rates[way].append(size / (time.perf_counter() - start))
    title, unit = f"Throughput, {workload.title}", "decisions/s"
    record.figure(title, "decide_many", small_model, rates[direct], unit)
    contender = f"{CLIENTS} HTTP clients"
    record.figure(
        title, contender, small_model, rates[over_http], unit, target=Target(at_least=0.9)
    )


@pytest.mark.parametrize("way", ["a served name", "a served file", "a file that is sent"])
def test_hook_start(
    record: Recorder, server: Server, small_model: Model, tmp_path: Path, way: str
) -> None:
    edited = tmp_path / FRAUD.name
    edited.write_bytes(FRAUD.read_bytes() + b"[output]\ntop_k = 2\n")
    config = {"a served name": FRAUD.stem, "a served file": FRAUD}.get(way, edited)

    def request(context: str) -> None:
        command = [sys.executable, "-m", "pcd", "run", str(config), context, "--server", server.url]
        subprocess.run(command, check=True, capture_output=True)

    request(WARM_UP)
    values = [server.time_added(request, context) for context in fraud_contexts(5)]
    title = f"Time that pcd run --server adds, {way}"
    record.figure(title, "a new process", small_model, values, "ms", target=Target(under=300))
