import json
import os
import signal
import socket
import subprocess
from http.client import HTTPResponse

import pytest

from pcd.cli.main import main
from tests.server.harness import FRAUD, PCD, SCHEMA, launched, until


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host=0.0.0.0", "missing.toml"], "needs an API key"),
        (["--api-key="], "not empty"),
        (["--port=70000"], "cannot listen"),
        (["missing.toml"], "missing.toml: No such file"),
    ],
)
def test_a_bad_start_is_refused_in_one_line(arguments, words, capsys, monkeypatch):
    monkeypatch.setenv("PCD_API_KEY", " ")
    assert main(["serve", "--port=0", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_a_port_in_use_is_refused_before_the_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", f"--port={taken.getsockname()[1]}"]) == 1
    assert "already in use" in capsys.readouterr().err


def test_a_model_that_cannot_load_ends_the_server(tmp_path):
    command = [*PCD, "serve", "--port=0", f"--model={tmp_path}"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=offline)
    assert done.returncode == 1
    assert str(tmp_path) in done.stderr.splitlines()[-1]


def test_it_listens_on_loopback_logs_no_text_and_finishes_its_work_on_sigterm(tiny_model, tmp_path):
    log = tmp_path / "log"
    with launched(log, FRAUD, f"--model={tiny_model}") as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert (
            server.post("/v1/decide?private", context="private", config="fraud").status_code == 200
        )
        # Its last byte is held back, so that the request is certain to be in flight.
        with server.open({"context": "private " * 900, "schema": SCHEMA}, missing=1) as connection:
            until(lambda: "pcd_queue 1" in server.http.get("/metrics").text)
            server.process.send_signal(signal.SIGTERM)
            until(lambda: not accepts_connections(server))
            connection.sendall(b" ")
            response = HTTPResponse(connection)
            response.begin()
            assert "hurt" in json.load(response)["values"]
        assert server.process.wait(60) == 0
    assert log.read_text().count("/v1/decide 200") == 2
    assert "private" not in log.read_text().replace(str(tiny_model), "")


def accepts_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.http.base_url.port)) == 0
