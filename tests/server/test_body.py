import json

import pytest

from pcd.server.body import zstd
from tests.server.harness import BODIES, paused, running, until

PATH = "/v1/systemone"
BODY = json.dumps(BODIES[PATH]).encode()
ZSTD = {"Content-Encoding": "zstd"}


def nested(depth):
    """A valid request that is `depth` containers deep."""
    return BODY[:-1] + b', "extra": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def reason(reply):
    return reply.status_code, reply.json()["detail"]["error_type"]


def test_a_zstd_body_of_several_frames_is_decoded(server):
    reply = server.send(PATH, zstd.compress(BODY[:20]) + zstd.compress(BODY[20:]), ZSTD)
    assert reply.status_code == 200


def test_the_size_limit_is_exact_whether_declared_streamed_or_compressed(quick_engine):
    with running(quick_engine, max_body=1000) as server:
        for size, status in ((1000, 200), (1001, 413)):
            body = BODY.ljust(size)
            assert server.send(PATH, body).status_code == status
            assert server.send(PATH, iter([body[:500], body[500:]])).status_code == status
            assert server.send(PATH, zstd.compress(body), ZSTD).status_code == status


def test_a_small_body_that_decodes_to_a_gigabyte_is_refused(server):
    body = zstd.compress(b" " * (1 << 20)) * 1024
    assert len(body) < 100_000
    assert reason(server.send(PATH, body, ZSTD)) == (413, "request_too_large")


def test_a_declared_size_over_the_limit_is_refused_before_the_upload(server):
    with server.open({}, missing=1 << 30) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_stalled_or_abandoned_upload_gives_its_place_back(quick_engine):
    with running(quick_engine, upload_seconds=0.2, max_queue=1) as server:
        with server.open({}, missing=1) as connection:
            assert connection.recv(12) == b"HTTP/1.1 408"
        server.open({}, missing=1).close()
        until(lambda: 'status="499"' in server.http.get("/metrics").text)
        assert server.post(PATH).status_code == 200


@pytest.mark.parametrize(
    ("content", "headers", "words"),
    [
        (b"", {}, "not JSON"),
        (BODY[:-1], {}, "not JSON"),
        (b'"\xff"', {}, "not JSON"),
        (b'{"state": [NaN]}', {}, "not JSON"),
        (b'{"state": [1e999]}', {}, "not JSON"),
        (b"1" * 5000, {}, "not JSON"),
        (b"null", {}, "valid dictionary"),
        (nested(65), {}, "more than 64 deep"),
        (nested(100_000), {}, "more than 64 deep"),
        (BODY, ZSTD, "not zstd"),
        (zstd.compress(BODY)[:-5], ZSTD, "not zstd"),
    ],
    ids=range(11),
)
def test_an_unreadable_body_is_refused_in_each_protocols_shape(server, content, headers, words):
    ours, theirs = (server.send(path, content, headers) for path in (PATH, "/v1/decisions"))
    assert (ours.status_code, theirs.status_code) == (422, 400)
    assert words in ours.json()["detail"][0]["msg"]
    assert words in theirs.json()["error"]["message"]


def test_nesting_up_to_the_limit_is_accepted(server):
    assert server.send(PATH, nested(64)).status_code == 200


@pytest.mark.parametrize("headers", [{"Content-Type": "text/plain"}, {"Content-Encoding": "gzip"}])
def test_other_types_and_encodings_are_refused(server, headers):
    assert reason(server.send(PATH, BODY, headers)) == (415, "api_usage_error")


def test_too_many_tokens_are_refused_without_waiting_for_the_engine(server, quick_engine):
    questions = {str(i): {"type": "noul", "instructions": "1 " * 200} for i in range(400)}
    with paused(quick_engine):
        assert reason(server.post(PATH, questions=questions)) == (413, "max_tokens_exceeded")


def test_a_context_over_the_models_window_is_refused_and_not_cut(server):
    reply = server.post(PATH, state="word " * 9000)
    assert reason(reply) == (413, "max_tokens_exceeded")
    assert "window of 8,192" in reply.json()["detail"]["message"]
