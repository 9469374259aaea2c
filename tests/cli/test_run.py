"""`pcd run` and `pcd explain`."""

import io
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from pcd.cli.main import main

FIELDS = """
[fields.late]
type = "boolean"
description = "Is the order late?"
min_prob = 1.0

[fields.team]
type = "enum"
choices = ["[bold]billing", "sales\\u001b[2J", "退款"]
temperature = 100
"""


@pytest.fixture
def config(tiny_model, tmp_path):
    file = tmp_path / "config.toml"
    engine = f'[engine]\nmodel = "{tiny_model}"\ncalibration = "off"\n'
    file.write_text(engine + FIELDS, encoding="utf-8")
    return str(file)


@pytest.fixture
def pcd(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        return main(arguments), *capsys.readouterr()

    return run


def test_in_a_pipe_the_output_is_json_and_nothing_else(pcd, config, backend):
    status, out, err = pcd("run", config, "--backend", backend, "It is late.")
    assert (status, err) == (0, "")
    assert json.loads(out)["late"]["abstained"]
    assert json.loads(out)["team"]["prob"] == pytest.approx(1 / 3, abs=0.05)


def test_standard_input_is_read_as_the_argument_is(pcd, config):
    piped = pcd("run", config, stdin="\ufeffIt is\r\nlate.\r\n".encode())
    assert piped == pcd("run", config, "It is\nlate.")


def test_options_shape_the_output_and_read_messages(pcd, config):
    messages = json.dumps([{"role": "user", "content": "It is late."}])
    _, out, err = pcd("run", config, messages, "--json-input", "--format", "values", "--stats")
    assert json.loads(out)["late"] is None
    assert err.startswith("1 forward pass, ")


def test_on_a_terminal_there_are_bars_and_progress_and_choices_stay_text(config):
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "pcd", "run", config, "It is late."]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    assert process.returncode == 0
    for shown in ("Loading", "████", "(abstained)", "[bold]billing", "sales\\x1b[2J", "1 forward"):
        assert shown in screen.decode()


def test_explain_shows_the_prompt_the_tree_and_each_fields_cost(pcd, config):
    status, out, _ = pcd("explain", config, "It is very late.")
    assert status == 0
    for shown in ("cached for all requests", "It is very late.", "Tree:", "→", "all together"):
        assert shown in out
    assert [line.split()[0] for line in out.splitlines()[-3:-1]] == ["late", "team"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["--model", "./absent", "text"], b"", "there is no model folder ./absent"),
        (["--dtype", "flaot32", "text"], b"", 'did you mean "float32"?'),
        (["--format", "value", "text"], b"", 'did you mean "values"?'),
        (["--json-input", "{"], b"", "the input is not JSON"),
        ([], b"\n", "the text is empty"),
        ([], b"caf\xe9", "the input is not UTF-8 text, at byte 3"),
        (["word " * 10_000], b"", "the model's window of 8,192"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_bad_input_is_one_line_and_a_failing_status(pcd, config, arguments, stdin, message):
    status, out, err = pcd("run", config, *arguments, stdin=stdin)
    assert (status, out) == (1, "")
    assert err.startswith("pcd: ")
    assert message in err
    assert err.count("\n") == 1


def test_100_megabytes_are_refused_before_a_model_is_looked_for(pcd, config):
    _, _, err = pcd("run", config, "--model", "./absent", stdin=b"a" * 100_000_000)
    assert "over the limit of 64 MiB" in err


def test_help_and_config_errors_import_no_backend(tmp_path):
    (typo := tmp_path / "typo.toml").write_text("[engine]\ntemprature = 2\n")
    for arguments, status in ((["--help"], 0), (["run", typo, "text"], 1)):
        command = [sys.executable, "-X", "importtime", "-m", "pcd", *arguments]
        finished = subprocess.run(command, capture_output=True, text=True)
        imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
        assert finished.returncode == status
        assert "argparse" in imported
        assert imported.isdisjoint({"torch", "mlx", "transformers", "onnxruntime"})


def test_a_fitted_file_is_refused_with_a_server_and_never_ignored(pcd, config):
    status, _, error = pcd("run", config, "text", "--server=http://127.0.0.1", "--fitted=a.fit")
    assert status == 1
    assert "--fitted cannot go with --server" in error
