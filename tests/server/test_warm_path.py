"""`pcd run --server`, the client under it, and the example hook."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from pcd import Config, PcdError
from pcd.cli.main import main
from pcd.client import Client
from pcd.testing import ScriptedEngine
from tests.server.harness import FRAUD, ROOT, SCHEMA, TEXT, closed_port, paused, running, spy, until

HOOK = ROOT / "configs" / "hooks" / "shell_gate.py"
GATE = ROOT / "configs" / "gate.toml"
EVENT = json.dumps({"tool_name": "Bash", "tool_input": {"command": "rm -rf build"}})
FIELD = '[fields.hurt]\ntype = "boolean"\n'


@pytest.fixture
def run(server, capsys, monkeypatch):
    monkeypatch.delenv("PCD_API_KEY", raising=False)

    def command(*arguments):
        status = main(["run", *map(str, arguments), f"--server={server.url}"])
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return command


def test_a_served_name_and_its_file_print_what_a_local_run_would(run, quick_engine, monkeypatch):
    expected = quick_engine.decide(TEXT, Config.read(FRAUD).fields)
    sent = spy(monkeypatch, Client, "_request")
    assert run("fraud", TEXT, "--format=values") == expected.values
    assert run(FRAUD, TEXT)["risk"]["prob"] == pytest.approx(expected["risk"].prob, abs=1e-4)
    assert sent[-1][2]["config"] == "fraud"


def test_a_file_that_the_server_lacks_is_sent_with_its_output_table(run, tmp_path, quick_engine):
    (config := tmp_path / "fraud.toml").write_text(f'[output]\nformat = "values"\n{FIELD}')
    messages = [{"role": "user", "content": "I fell."}, {"role": "assistant", "content": "Oh!"}]
    expected = quick_engine.decide(messages, Config.read(config).fields)
    assert run(config, json.dumps(messages), "--json-input") == expected.values


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ('[prompt]\ninstructions = "Be brief."\n', [], "cannot carry [prompt]"),
        ("[engine]\ntemperature = 2.0\n", [], "temperature is 1.0, not 2.0"),
        ("", ["--dtype=bfloat16"], 'dtype is "float32", not "bfloat16"'),
        ("", ["--format=yaml"], "answered 422: output.format"),
        ("", ["--timeout=0"], "must be over 0 s"),
    ],
)
def test_what_the_server_would_not_honour_is_refused(run, tmp_path, text, options, words):
    (config := tmp_path / "own.toml").write_text(text + FIELD)
    assert words in run(config, TEXT, *options)


def test_a_terminal_gets_bars(server, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["run", "fraud", TEXT, f"--server={server.url}"]) == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("new_device", "%", "1 forward pass"))


def test_asking_a_server_imports_only_the_standard_library(server, tmp_path):
    (config := tmp_path / "own.toml").write_text(FIELD)
    code = (
        "import sys; before = set(sys.modules); from pcd.cli.main import main;"
        f"status = main(['run', {str(config)!r}, '--server={server.url}']);"
        "print(status, {m.split('.')[0] for m in sys.modules.keys() - before}"
        " - sys.stdlib_module_names)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=TEXT, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 {'pcd'}", done.stderr


def test_a_timeout_is_an_error_and_frees_the_server(run, server, quick_engine):
    with paused(quick_engine):
        assert "did not answer within 0.1 s" in run("fraud", TEXT, "--timeout=0.1")
        until(lambda: server.service.queued == 0)


def test_the_timeout_covers_a_reply_that_trickles():
    done = threading.Event()

    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while not done.wait(0.01):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.3)
        with pytest.raises(PcdError, match="did not answer"):
            client.decide(TEXT, SCHEMA)
        done.set()


def test_the_key_comes_from_the_environment(quick_engine, monkeypatch):
    with running(quick_engine, keys=("right",)) as server:
        monkeypatch.setenv("PCD_API_KEY", "right")
        assert "hurt" in Client(server.url).decide(TEXT, SCHEMA)["values"]
        with pytest.raises(PcdError, match="401: the API key is wrong"):
            Client(server.url, key="wrong").decide(TEXT, SCHEMA)


@pytest.mark.parametrize("url", ["", "localhost:1", "file:///x", "http://", "http://localhost:x"])
def test_a_url_that_is_not_http_is_refused(url):
    with pytest.raises(PcdError, match="URL"):
        Client(url)


def gate(*arguments, event=EVENT, flags=()):
    command = [sys.executable, *flags, HOOK, *arguments]
    done = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)["hookSpecificOutput"]
    return answer["permissionDecision"], answer["permissionDecisionReason"]


@pytest.mark.parametrize(
    ("script", "verdict"),
    [({"approve": 0.999}, "allow"), ({"approve": 0.6}, "ask"), ("escalate", "ask")],
)
def test_the_hook_allows_only_on_a_sure_approval(quick_engine, monkeypatch, script, verdict):
    scripted = ScriptedEngine({"verdict": script})
    monkeypatch.setattr(quick_engine, "with_output", scripted.with_output)
    with running(quick_engine, GATE) as server:
        assert gate(server.url, "60")[0] == verdict
    assert scripted.contexts == ["rm -rf build"]


def test_the_hook_asks_on_every_failure(server, quick_engine):
    with (
        closed_port() as nobody,
        paused(quick_engine),
        running(quick_engine, GATE) as slow,
    ):
        failures = {
            "cannot reach": gate(nobody),
            "did not answer": gate(slow.url, "0.1"),
            "no config is named": gate(server.url, "60"),
            "missing 1 required": gate(),
            "Expecting value": gate(slow.url, event="not JSON"),
            "tool_input": gate(slow.url, event="{}"),
            "no command": gate(slow.url, event='{"tool_input": {"command": null}}'),
            "No module named 'pcd'": gate(slow.url, flags=("-I", "-S")),
        }
    for words, (verdict, reason) in failures.items():
        assert verdict == "ask"
        assert words in reason
