"""Compares the engine with the plain reference on any model, and prints the engine's memory.

python -m tests.check_model [MODEL] [--backend NAME]
"""

import argparse
import math
import sys
from pathlib import Path

from pcd import Config
from tests.engines import load
from tests.reference import STOCK, largest_difference, probs_of, reference_probs

CONFIGS = Path(__file__).parent.parent / "configs"
TOLERANCE = 1e-4


def peak_bytes(backend):
    if backend == "mlx":  # Metal's buffers are no part of the process's own figure.
        import mlx.core as mx

        return mx.get_peak_memory()
    if sys.platform == "win32":
        return math.nan
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", help="by default, this platform's default model")
    parser.add_argument("--backend")
    args = parser.parse_args(argv)
    schema = Config.read(CONFIGS / "fraud.toml").fields
    text = (CONFIGS / "samples/fraud/account_takeover.txt").read_text(encoding="utf-8")

    with load(args.model, args.backend, dtype=None) as engine:
        usual, model = probs_of(engine.decide(text, schema)), engine.model
    print(f"{model.name} with {model.backend} on {model.device}")
    print(f"peak memory in {model.dtype}: {peak_bytes(model.backend) / 1e9:.2f} GB")

    with load(args.model, args.backend, "float32") as engine:
        exact = probs_of(engine.decide(text, schema))
    expected = reference_probs(STOCK[model.backend](model.folder), engine, text, schema)
    print(f"largest difference as loaded: {largest_difference(usual, expected):.1e}")
    difference = largest_difference(exact, expected)
    print(f"largest difference in float32: {difference:.1e} (at most {TOLERANCE:.0e})")
    return int(difference > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
