"""Which backend runs, and a user's own behind the executor's seam."""

import sys

import numpy as np
import pytest

from pcd import Engine, backends
from pcd.config import EngineConfig
from pcd.core.executor import Capabilities, Executor
from pcd.core.runner import ModelInfo
from pcd.core.tree import TreeOutput
from pcd.decoding import autocalibrate, probing
from pcd.errors import ModelError, PluginError
from pcd.models.files import locate
from tests.engines import load
from tests.reference import StockTorch, assert_same, branch_probs
from tests.tickets import SCHEMA, tickets

PATH = "path_by_path:PathByPath"


class PathByPath(Executor):
    """Like a remote server, it takes each branch as a prompt, and scores only chosen tokens."""

    capabilities = Capabilities(hidden_states=False, full_vocabulary=False)

    def __init__(self, settings, cache):
        folder = locate(settings.model)
        self._stock = StockTorch(folder)
        self.model = ModelInfo(
            name=settings.model,
            folder=folder,
            backend=settings.backend,
            dtype="float32",
            device="cpu",
            layers=4,
            window=8192,
        )

    def step(self, requests):
        request = next(requests)
        request.stats.forward_passes += 1
        for query in request.pending:
            request.deliver(TreeOutput(np.log(branch_probs(self._stock, query))))


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "paths-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: paths\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[pcd.backends]\npaths = {PATH}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "path_by_path", sys.modules[__name__])


@pytest.mark.parametrize("name", [PATH, "paths"])
def test_a_backend_is_found_by_path_or_entry_point_and_answers_alike(tiny_model, name):
    with load(tiny_model, name) as own, load(tiny_model) as usual:
        texts = ["It is late.", "I was charged twice."]
        for decision, text in zip(own.decide_many(texts, SCHEMA), texts, strict=True):
            assert_same(decision, usual.decide(text, SCHEMA))


def test_what_an_executor_cannot_do_fails_only_the_request_that_needs_it(tiny_model):
    with load(tiny_model, PATH) as engine:
        with pytest.raises(ModelError, match=r"fields\.name: the .* cannot write open values"):
            engine.decide("I am Ada.", {"name": {"type": "string"}})
        assert engine.decide("It is late.", SCHEMA).stats.forward_passes == 1


def test_calibrating_and_fitting_do_without_hidden_states(tiny_model, tmp_path, monkeypatch):
    probes = probing.probes_for
    monkeypatch.setattr(probing, "probes_for", lambda *asked: probes(*asked)[:3])
    monkeypatch.setattr(autocalibrate, "saved_folder", lambda: tmp_path / "saved")
    with load(tiny_model, PATH, calibration="auto", prompt={"examples": []}) as engine:
        assert engine.decide("It is late.", SCHEMA)["urgent"].calibration == "probes"
        assert engine.runtime.calibration.judge is None
        fitted = engine.fit(tickets(0, 24), SCHEMA)
        assert "layer" not in engine.decide("It is late.", fitted)["team"].calibration


def test_a_backend_that_returns_no_executor_is_blamed():
    with pytest.raises(PluginError, match=r"builtins\.slice returned a slice, not an Executor"):
        Engine.load(backend="builtins.slice")


@pytest.mark.parametrize(
    ("system", "machine", "backend"), [("darwin", "arm64", "mlx"), ("linux", "aarch64", "torch")]
)
def test_each_platform_has_its_backend_and_the_same_model(monkeypatch, system, machine, backend):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert backends.choose(EngineConfig()) == (backend, "HuggingFaceTB/SmolLM3-3B")


def test_a_backend_that_is_not_installed_names_its_extra(tiny_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pcd.backends.mlx.runner", None)
    with pytest.raises(ModelError, match='install the "mlx" extra'):
        load(tiny_model, "mlx")


def test_an_executor_that_raises_keeps_no_caller_waiting_and_spoils_no_result(tiny_model):
    with load(tiny_model, PATH) as engine:
        step = engine.executor.step
        engine.executor.has_room = lambda: 1 / 0
        engine.executor.step = lambda requests: step(requests) or 1 / 0
        assert len(engine.decide_many(["One.", "Two."], SCHEMA)) == 2
