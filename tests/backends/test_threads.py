import subprocess
import sys

from tests.conftest import ROOT
from tests.engines import need_mlx

PROGRAM = """
import sys
import mlx.core
from tests.engines import load

engine = load(sys.argv[1], "mlx", prompt={"examples": []})
engine.decide("text", {"late": {"type": "boolean"}})
"""


def test_a_program_that_leaves_an_mlx_engine_open_exits_cleanly(tiny_model):
    need_mlx()
    finished = subprocess.run([sys.executable, "-c", PROGRAM, tiny_model], cwd=ROOT)
    assert finished.returncode == 0
