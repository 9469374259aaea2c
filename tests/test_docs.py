"""Runs every example in the docs, unless the line before it gives a reason not to."""

import io
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

from pcd import Config
from pcd.backends import DEFAULT_MODELS
from pcd.cli.main import main
from pcd.config_file import read_tables
from tests.engines import SMALL

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n+)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(line, monkeypatch):
    words = shlex.split(line, comments=True)[1:]
    if "<" in words:
        words, (_, source) = words[:-2], words[-2:]
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(source).read_bytes())))
    assert main(words) == 0, line


@each_page
def test_every_example_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for backend in DEFAULT_MODELS:
        monkeypatch.setitem(DEFAULT_MODELS, backend, SMALL)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for reason, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            compiled = compile(code, page.name, "exec")
            if not reason:
                exec(compiled, vars(module))
        elif language == "toml" and not reason:
            Path("example.toml").write_text(code, encoding="utf-8")
            Config().updated(**read_tables(Path("example.toml")))
        elif language == "sh" and not reason:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("pcd "):
                    run_command(line, monkeypatch)


@each_page
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, target
