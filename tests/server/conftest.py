import pytest

from tests.engines import load
from tests.server.harness import FRAUD, running


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="package")
def quick_engine(tiny_model):
    """Random weights, for what does not depend on the answers being good."""
    with load(tiny_model) as engine:
        yield engine


@pytest.fixture(scope="module")
def server(quick_engine):
    with running(quick_engine, FRAUD) as started:
        yield started


@pytest.fixture(scope="module")
def real_server(engine):
    with running(engine, FRAUD) as started:
        yield started
