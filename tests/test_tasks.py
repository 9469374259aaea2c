"""The set-up of tasks.py, with real virtual environments and a pip that only takes notes."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import tasks
from tests.conftest import ROOT

PIP = """
import json, pathlib, sys
if "install" in sys.argv:
    with open("installs", "a") as notes:
        print(json.dumps(sys.argv[1:]), file=notes)
    sys.exit(7 if pathlib.Path("offline").exists() else 0)
"""
create_for_real = venv.create


def create(folder, with_pip, symlinks=sys.platform != "win32"):
    create_for_real(folder, symlinks=symlinks)
    if with_pip:
        (next(Path(folder).rglob("site-packages")) / "pip.py").write_text(PIP)


@pytest.fixture
def environment(tmp_path, monkeypatch):
    (root := tmp_path / "a checkout").mkdir()
    for name in ("pyproject.toml", "constraints.txt"):
        (root / name).write_text("")
    monkeypatch.setattr(venv, "create", create)
    monkeypatch.setattr(tasks, "ROOT", root)
    monkeypatch.delenv("PCD_VENV", raising=False)
    return tasks.Environment(root, root / ".venv")


def installs(environment):
    notes = environment.root / "installs"
    return [json.loads(line)[-1] for line in notes.read_text().splitlines()]


def test_each_extra_is_installed_once(environment):
    for extra in ("", "test", "", "test"):
        environment.install(extra)
    assert installs(environment) == [".", ".[test]"]


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt"])
def test_a_change_of_the_requirements_installs_again_and_so_does_its_undoing(environment, name):
    for text in ("", "# Changed", ""):
        (environment.root / name).write_text(text)
        environment.install()
    assert len(installs(environment)) == 3


def test_an_install_that_failed_is_tried_again(environment):
    (environment.root / "offline").touch()
    with pytest.raises(SystemExit, match="7"):
        environment.install()
    (environment.root / "offline").unlink()
    environment.install()
    environment.install()
    assert len(installs(environment)) == 2


def test_an_environment_that_was_left_without_pip_is_made_again(environment, monkeypatch):
    def stop_halfway(folder, **_):
        create(folder, with_pip=False)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(venv, "create", stop_halfway)
        assert tasks.main(["test"]) == 130
    environment.install()
    assert installs(environment) == ["."]


def test_an_environment_that_lost_its_python_is_made_again(environment):
    environment.install()
    environment.program("python").unlink()
    environment.install()
    assert installs(environment) == [".", "."]


def test_a_checkout_that_has_moved_gets_a_new_environment(environment, tmp_path):
    environment.install()
    (environment.folder / "stale").touch()
    root = environment.root.rename(tmp_path / "moved")
    (moved := tasks.Environment(root, root / ".venv")).install()
    assert installs(moved) == [".", "."]
    assert not (moved.folder / "stale").exists()


def test_the_users_own_environment_is_used_and_kept(environment):
    create(environment.folder, with_pip=True)
    (environment.folder / "mine").touch()
    environment.install()
    assert installs(environment) == ["."]
    assert (environment.folder / "mine").exists()


def test_the_users_own_environment_is_given_pip_if_it_has_none(environment, monkeypatch):
    pytest.importorskip("ensurepip")
    create(environment.folder, with_pip=False)
    monkeypatch.setattr(environment, "run", lambda *_: None)
    environment.install()
    assert next(environment.folder.rglob("site-packages/pip")).is_dir()


@pytest.mark.parametrize("content", ["notes.txt", "pyvenv.cfg"])
def test_a_folder_that_is_not_ours_is_never_cleared(environment, content, monkeypatch, capsys):
    (folder := environment.root / "mine").mkdir()
    (folder / content).touch()
    monkeypatch.setenv("PCD_VENV", "mine")
    assert tasks.main(["demo"]) == 1
    assert "tasks.py did not make it" in capsys.readouterr().err
    assert [path.name for path in folder.iterdir()] == [content]


@pytest.fixture
def commands(environment, monkeypatch):
    """What the tasks would run."""
    seen = []
    monkeypatch.setattr(tasks.Environment, "install", lambda *_: None)
    monkeypatch.setattr(
        tasks.Environment, "run", lambda _, *words, variables=None: seen.append((words, variables))
    )
    return seen


def test_openblas_is_preloaded_for_the_tests_on_linux_only(commands, tmp_path, monkeypatch):
    (library := tmp_path / "x86_64-linux-gnu" / "libopenblas.so.0").parent.mkdir()
    library.touch()
    monkeypatch.setattr(tasks, "LIBRARIES", tmp_path)
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    for platform, task in (("linux", "test"), ("darwin", "test"), ("linux", "bench")):
        monkeypatch.setattr(sys, "platform", platform)
        assert tasks.main([task, "-k", "a or b"]) == 0
    assert [variables for _, variables in commands] == [{"LD_PRELOAD": str(library)}, {}, None]
    assert all(words[-2:] == ("-k", "a or b") for words, _ in commands)


def test_lint_says_why_it_cannot_finish_without_the_links(commands, capsys):
    assert tasks.main(["lint"]) == 1
    assert "core.symlinks=true" in capsys.readouterr().err


def test_programs_are_looked_for_in_scripts_on_windows(environment, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert environment.program("pcd") == environment.folder / "Scripts" / "pcd.exe"


def test_an_unknown_task_gets_the_usage_from_the_standard_library_alone():
    command = [sys.executable, "-I", "-S", ROOT / "tasks.py", "tset"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 2
    assert all(f"python tasks.py {name}" in finished.stderr for name in tasks.TASKS)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("name", tasks.TASKS)
def test_make_hands_each_task_to_tasks_py(name):
    command = ["make", "--dry-run", name, "ARGS=-k fast"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert f"tasks.py {name} -k fast" in finished.stdout
