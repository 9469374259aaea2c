"""The package as users get it, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

SOURCES = ("pcd", "proposers", "cache", "pyproject.toml", "README.md", "LICENSE")
PIP = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile")
WHERE = "import pcd.cache.prefix, pcd.proposers.base; print(pcd.proposers.base.__file__)"


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, since building leaves files behind."""
    (copy := tmp_path / "source").mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # By way of the sdist.
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init",), ("add", "."), (*identity, "commit", "--no-gpg-sign", "-m", "All")):
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def files_under(folder):
    return {
        os.path.relpath(f"{parent}/{name}", folder)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
    }


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_is_whole_and_runs_the_main_job(package, source, tiny_model, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "--no-build-isolation", "--target", site, package(source))
    assert files_under(site / "pcd") == files_under(source / "pcd")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "pcd"}

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", WHERE, **elsewhere).startswith(str(site))
    config = tmp_path / "config.toml"
    config.write_text('[engine]\ncalibration = "off"\n[fields.late]\ntype = "boolean"\n')
    output = run(site / "bin" / "pcd", "run", config, "Late.", "--model", tiny_model, **elsewhere)
    assert json.loads(output)["late"]["value"] in (True, False)
