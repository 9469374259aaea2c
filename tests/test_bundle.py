import json
import os
import subprocess
import sys

import pytest

from pcd import Engine, PcdError
from pcd.bundle import bundle
from pcd.cli.main import main
from tests.engines import load
from tests.tickets import SCHEMA, tickets

TEXT = "My parcel is lost, urgent!"
PLUGIN = """
from pcd import Candidate, Proposal

class Days:
    def propose(self, field, context):
        return Proposal([Candidate("Monday"), Candidate("Friday")])
"""


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_bundle_answers_alike_when_moved_read_only_and_offline(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    source = tmp_path / "source"
    source.mkdir()
    (source / "bundled_days.py").write_text(PLUGIN)
    day = {"type": "enum", "proposer": "bundled_days.Days"}
    (source / "fields.json").write_text(
        json.dumps(SCHEMA | {"day": day, "rude": {"type": "boolean"}})
    )
    (source / "a.toml").write_text(
        f'fields = "fields.json"\n[engine]\nmodel = "{tiny_model}"\nbackend = "torch"\n'
        'dtype = "float32"  # Exact.\n[fitted]\npath = "a.fit"\nunfitted = ["urgent"]\n'
    )
    with load(tiny_model, calibration="auto") as engine:
        engine.fit(tickets(0, 24), SCHEMA).save(source / "a.fit")
    with Engine.from_config(source / "a.toml") as engine:
        expected = engine.decide(TEXT)
    assert main(["bundle", str(source / "a.toml"), "-o", str(tmp_path / "made")]) == 0

    source.rename(tmp_path / "gone")
    moved, home = (tmp_path / "made").rename(tmp_path / "moved"), tmp_path / "home"
    home.mkdir()
    config = (moved / "pcd.toml").read_text()
    assert str(tmp_path.parent) not in config
    assert "# Exact." in config
    before = contents(moved)
    for path in (moved, *before):
        assert not path.is_symlink()
        path.chmod(0o555)
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "XDG_"))}
    # Root can write anywhere, so the test also looks at what was written.
    env = kept | {"HOME": str(home), "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pcd", "run", str(moved / "pcd.toml"), TEXT]
    answers = json.loads(
        subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
    )
    for name, result in expected.fields.items():
        assert answers[name] == {
            "value": result.value,
            "prob": pytest.approx(result.prob, abs=1e-4),
        }
    assert (contents(moved), contents(home)) == (before, {})


def test_a_bare_schema_is_bundled_for_the_backend_that_loaded_it(tiny_model, backend, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(SCHEMA))
    with load(tiny_model, backend, fields=SCHEMA, embedder="off") as engine:
        config = bundle(engine, tmp_path / "a.json", tmp_path / "made")
        with Engine.from_config(config) as bundled:
            assert (bundled.model.backend, bundled.model.folder.name) == (backend, "model")
            assert bundled.decide(TEXT).to_json() == engine.decide(TEXT).to_json()


def test_a_folder_that_holds_anything_is_left_alone(engine, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(PcdError, match="in the way"):
        bundle(engine, "a.toml", tmp_path)
