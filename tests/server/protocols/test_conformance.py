"""Outside test suites."""

import subprocess
import sys

import pytest
from jevcompat.client import DUMMY_KEY

from tests.server.harness import BODIES, running


def run_tool(module, *arguments, folder):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


# With the key that jevcompat sends anyway, the second run finds the first one's prompts cached.
@pytest.mark.parametrize(("keys", "shoulds"), [((), 13), ((DUMMY_KEY,), 15)], ids=["open", "keyed"])
def test_jevcompat_passes_every_must_and_should_on_a_real_model(engine, keys, shoulds, tmp_path):
    with running(engine, keys=keys) as server:
        options = [f"--key={key}" for key in keys]
        output = run_tool("jevcompat.cli", "test", server.url, *options, folder=tmp_path)
    assert f"MUST 32/32, SHOULD {shoulds}/{shoulds}" in output, output


def test_schemathesis_finds_no_server_error_and_no_reply_off_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    output = run_tool(
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        f"--checks={checks}",
        "--max-examples=25",
        "--seed=1",
        "--generation-database=none",
        folder=tmp_path,
    )
    metrics = server.http.get("/metrics").text
    assert 'status="5' not in metrics
    for path in (*BODIES, "/v1/call", "/v1/generate"):  # It got past validation too.
        assert f'path="{path}",status="200"' in metrics, output
