import os
import signal
import subprocess
import sys

import pytest

from pcd.cli import loading
from pcd.cli.main import main
from pcd.testing import ScriptedEngine
from tests.batch.files import CONFIG, read_csv, write_texts
from tests.batch.scripted_pcd import script
from tests.conftest import ROOT


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load_engine", lambda config: ScriptedEngine(script, config))
    (tmp_path / "config.toml").write_text(CONFIG)
    write_texts(tmp_path / "in.csv", 1000)
    return ["batch", str(tmp_path / "config.toml"), str(tmp_path / "in.csv"), "-o"]


def run_apart(*arguments, **settings):
    return subprocess.run(
        [sys.executable, "-m", "tests.batch.scripted_pcd", *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in settings.items()},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


def test_a_run_shows_its_progress_then_its_counts(command, tmp_path, capsys):
    assert main([*command, str(tmp_path / "out.csv")]) == 0
    shown = capsys.readouterr().err
    assert "1000/1000" in shown and "texts/s" in shown
    assert "1,000 rows, 0 with an error" in shown
    assert 'topic  "card" 1,000, abstained 0' in shown


def test_the_exit_status_tells_of_bad_rows_every_time(command, tmp_path, capsys):
    (tmp_path / "in.csv").write_text("id,text\n1,\n2,fine\n")
    for _ in range(2):
        assert main([*command, str(tmp_path / "out.csv")]) == 3
        assert "line 2: the text is empty" in capsys.readouterr().err
    assert [row["topic"] for row in read_csv(tmp_path / "out.csv")] == ["", "card"]


def test_a_file_from_excel_goes_back_to_excel(command, tmp_path):
    (tmp_path / "in.csv").write_bytes("Subject;Body\r\nCafé;Hi\r\n".encode("cp1252"))
    options = ["--encoding", "cp1252", "--template", r"{subject}\n{body}", "--bom"]
    assert main([*command, str(tmp_path / "out.csv"), *options]) == 0
    header, row = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()
    assert header.startswith("\ufeffSubject,Body,spam,")
    assert row.startswith("Café,Hi,false,0.93,")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out.xlsx"], "must end in one of"),
        (["nowhere/out.csv"], "does not exist"),
        (["out.csv", "--text-column", "txt"], 'did you mean "text"'),
        (["out.csv", "--template", "text"], "names no column"),
        (["out.csv", "--ray-workers", "0"], "above 0"),
        (["out.csv", "--ray-gpus", "1"], "give --ray-workers"),
    ],
)
def test_a_mistake_is_refused_before_any_file_is_made(
    command, tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    assert main([*command, *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.toml", "in.csv"]


@pytest.mark.parametrize(
    ("settings", "status", "message"),
    [
        ({"AT": 600, "SIGNAL": signal.SIGINT.value}, 130, "The same command resumes"),
        ({"AT": 600, "SIGNAL": 9}, -9, ""),
        ({"FILE_LIMIT": 1_000_000}, 1, "the same command resumes"),
    ],
    ids=["Ctrl-C", "kill -9", "no room"],
)
def test_the_same_command_resumes_and_gives_a_plain_run_s_output(
    command, tmp_path, capsys, settings, status, message
):
    stopped, plain = tmp_path / "stopped.csv", tmp_path / "plain.csv"
    first = run_apart(*command, stopped, **settings)
    assert (first.returncode, stopped.exists()) == (status, False)
    assert message in first.stderr and "Traceback" not in first.stderr
    assert main([*command, str(stopped)]) == 0
    assert "Resuming after" in capsys.readouterr().err
    main([*command, str(plain)])
    assert stopped.read_bytes() == plain.read_bytes()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_no_room_for_the_output_leaves_none_and_loses_no_work(command, tmp_path, capsys, name):
    rows = "".join(f"hello,{os.urandom(1000).hex()}\n" for _ in range(500))
    (tmp_path / "in.csv").write_text("text,blob\n" + rows)
    first = run_apart(*command, tmp_path / name, FILE_LIMIT=200_000)
    assert (first.returncode, (tmp_path / name).exists()) == (1, False)
    assert "cannot be written" in first.stderr and "Traceback" not in first.stderr
    assert main([*command, str(tmp_path / name)]) == 0
    assert "texts/s" not in capsys.readouterr().err
