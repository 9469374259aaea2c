"""The queue, batching, disconnection and loading, as clients meet them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.harness import BODIES, SCHEMA, paused, running, spy, until

PATH = "/v1/decide"


@pytest.fixture
def pool():
    with ThreadPoolExecutor(40) as executor:
        yield executor


def test_requests_that_arrive_together_share_a_pass(server, quick_engine, pool, monkeypatch):
    passes = spy(monkeypatch, quick_engine.executor.runner, "forward")
    submitted = spy(monkeypatch, quick_engine._loop, "submit")
    with paused(quick_engine):
        replies = [pool.submit(server.post, path) for path in [*BODIES] * 3]
        until(lambda: len(submitted) == 1 + len(replies))
    assert [reply.result().status_code for reply in replies] == [200] * 9
    assert len(passes) == 1


def test_a_long_context_does_not_hold_up_a_short_one(server, quick_engine, pool, monkeypatch):
    submitted = spy(monkeypatch, quick_engine._loop, "submit")
    with paused(quick_engine):
        long = pool.submit(server.post, PATH, context="long " * 3000)
        until(lambda: len(submitted) == 2)
        short = pool.submit(server.post, PATH)
        until(lambda: len(submitted) == 3)
        passes, finished_after = spy(monkeypatch, quick_engine.executor.runner, "forward"), []
        submitted[2][0][0].future.add_done_callback(lambda _: finished_after.append(len(passes)))
    assert long.result().json()["stats"]["forward_passes"] > 4
    assert short.result().status_code == 200
    assert finished_after == [1]


def test_work_is_dropped_when_its_client_leaves(server, quick_engine, monkeypatch):
    passes = spy(monkeypatch, quick_engine.executor.runner, "forward")
    submitted = spy(monkeypatch, quick_engine._loop, "submit")
    with paused(quick_engine):
        with server.open({"context": "abandoned " * 3000, "schema": SCHEMA}):
            until(lambda: len(submitted) == 2)
        until(submitted[1][0][0].future.cancelled)
    assert server.post(PATH).status_code == 200
    assert len(passes) == 1
    assert server.service.queued == 0


def test_a_full_queue_answers_429_and_then_recovers(quick_engine, pool):
    with running(quick_engine, max_queue=2) as server:
        with paused(quick_engine):
            waiting = [pool.submit(server.post, PATH) for _ in range(2)]
            until(lambda: server.service.queued == 2)
            for path in BODIES:
                reply = server.post(path)
                assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
            assert server.http.get("/health").status_code == 200
        assert [reply.result().status_code for reply in waiting] == [200, 200]
        assert server.post(PATH).status_code == 200


def test_while_the_model_loads_the_server_is_alive_and_requests_wait(quick_engine, pool):
    with running(None) as server:
        early = pool.submit(server.post, PATH)
        with server.open(BODIES[PATH]):
            until(lambda: server.service.queued == 2)
        until(lambda: server.service.queued == 1)
        assert [server.http.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
        server.service.start(quick_engine)
        assert early.result().status_code == server.http.get("/ready").status_code == 200


def test_requests_that_wait_for_a_model_which_never_loads_are_told(pool):
    with running(None) as server:
        early = pool.submit(server.post, PATH)
        until(lambda: server.service.queued)
        server.service.stop()
        assert early.result().status_code == 503
