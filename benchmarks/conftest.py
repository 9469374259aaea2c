"""Options and fixtures. Any test that calls the `record` fixture adds its rows to the table."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from transformers import AutoTokenizer

from benchmarks import results, table
from benchmarks.recorder import Recorder
from benchmarks.settings import Model, Settings
from pcd import Engine
from pcd.backends import choose
from pcd.config import EngineConfig
from pcd.models.defaults import FORMER_DEFAULTS

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_RESULTS = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("pcd").addoption
    add("--model", help="the model that rivals are compared on (default: see docs/speed.md)")
    add("--small-model", default=SMALL_MODEL, help="the model for growth, batches and the like")
    add("--backend", help="torch or mlx (default: pcd's own)")
    add("--dtype", help="the precision of every contender (default: pcd's own)")
    add("--rounds", type=int, default=30, help="the most rounds of one benchmark")
    add("--seconds", type=float, default=10, help="start no further round after this long")
    add("--rows", type=int, default=200, help="the rows in a large batch, evaluation or fit")
    add("--results", type=Path, default=results.DEFAULT_PATH, help="where rows go as they come")
    add("--chart", type=Path, help="draw the comparison with the rivals in this SVG file")


@pytest.fixture(scope="session")
def settings(pytestconfig: pytest.Config) -> Settings:
    option = pytestconfig.option
    return Settings(option.rounds, option.seconds, option.rows)


@pytest.fixture(scope="session")
def engine(pytestconfig: pytest.Config) -> Iterator[Engine]:
    option = pytestconfig.option
    # The rivals run stock weights. On MLX this is the model of the published comparison.
    usual = FORMER_DEFAULTS[choose(EngineConfig(backend=option.backend))[0]]
    with Engine.load(option.model or usual, option.backend, option.dtype) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def small_engine(pytestconfig: pytest.Config) -> Iterator[Engine]:
    option = pytestconfig.option
    with Engine.load(option.small_model, option.backend, option.dtype) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def model(engine: Engine) -> Model:
    return Model.of(engine)


@pytest.fixture(scope="session")
def small_model(small_engine: Engine) -> Model:
    return Model.of(small_engine)


@pytest.fixture(scope="session")
def small_tokenizer(small_engine: Engine) -> Any:
    return AutoTokenizer.from_pretrained(small_engine.model.folder)


@pytest.fixture
def namespace(request: pytest.FixtureRequest) -> str:
    """A cache namespace of the test's own, in which no other test's context is cached."""
    return str(request.node.nodeid)


@pytest.fixture(scope="session")
def results_path(pytestconfig: pytest.Config) -> Path:
    path: Path = pytestconfig.option.results
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    pytestconfig.stash[_RESULTS] = path
    return path


@pytest.fixture
def record(request: pytest.FixtureRequest, settings: Settings, results_path: Path) -> Recorder:
    # pytest-benchmark warns of a fixture that is not used, so it is fetched on demand.
    return Recorder(partial(request.getfixturevalue, "benchmark"), settings, results_path)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if _RESULTS not in config.stash:
        return
    rows = results.read(config.stash[_RESULTS])
    terminalreporter.section("ratios to the first row of each workload")
    terminalreporter.line(table.render(rows))
    if config.option.chart:
        from benchmarks import chart

        chart.draw(rows, config.option.chart)
