import pytest

from tests.fitting.tickets import SCHEMA, tickets


@pytest.fixture(scope="session")
def fitted(engine):
    return engine.fit(tickets(0, 50), SCHEMA)


@pytest.fixture(scope="session")
def fitted_file(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("fitted") / "tickets.fit"
    fitted.save(path)
    return path
