"""Whole processes, from their start to their end."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks import workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model

ROUNDS = 5
QUICK = Target(under=300)
LOADING = "loading the model"

STOCK_LOAD = {
    "torch": (
        "from transformers import AutoModelForCausalLM, AutoTokenizer\n"
        "AutoTokenizer.from_pretrained({0.name!r})\n"
        "AutoModelForCausalLM.from_pretrained({0.name!r}, dtype={0.dtype!r}).to({0.device!r})"
    ),
    "mlx": "import mlx_lm\nmlx_lm.load({0.name!r})",
}
OUR_LOAD = "import pcd\npcd.Engine.load({0.name!r}, {0.backend!r}, {0.dtype!r}, prepack={1})"


def python(arguments: list[str], status: int = 0) -> None:
    finished = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert finished.returncode == status, finished.stderr


def test_help(record: Recorder) -> None:
    record.time("pcd --help", "pcd", None, python, [["-m", "pcd", "--help"]] * ROUNDS, target=QUICK)


def test_config_error(record: Recorder, tmp_path: Path) -> None:
    config = tmp_path / "typo.toml"
    config.write_text("[engine]\ntemprature = 2\n")
    commands = [["-m", "pcd", "run", str(config), "text"]] * ROUNDS
    record.time("a config error", "pcd", None, partial(python, status=1), commands, target=QUICK)


def test_stock_load(record: Recorder, model: Model) -> None:
    commands = [["-c", STOCK_LOAD[model.backend].format(model)]] * ROUNDS
    record.time(LOADING, "stock library", model, python, commands)


@pytest.mark.parametrize(
    ("contender", "prepack", "target"),
    [("as pcd run loads it", False, Target(at_most=1.2)), ("with prepacking", True, Target())],
    ids=["plain", "prepacked"],
)
def test_engine_load(
    record: Recorder, model: Model, contender: str, prepack: bool, target: Target
) -> None:
    commands = [["-c", OUR_LOAD.format(model, prepack)]] * ROUNDS
    record.time(LOADING, contender, model, python, commands, target=target)


def test_run(record: Recorder, model: Model) -> None:
    run = ["-m", "pcd", "run", str(workloads.CONFIGS / "fraud.toml")]
    options = ["--model", model.name, "--backend", model.backend, "--dtype", model.dtype]
    commands = [[*run, text, *options] for text in workloads.load("fraud").contexts]
    record.time(LOADING, "pcd run", model, python, commands, note="with its first decision")
