"""How far precision, quantization and other requests move the probabilities.

python -m benchmarks.drift [--model NAME] [--backend NAME] [--scenario NAME]...
"""

import argparse
import gc
import time
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from pcd import Config, Engine
from pcd.backends import choose
from pcd.output.result import FieldResult

CONFIGS = Path(__file__).parent.parent / "configs"
SCENARIOS = ["fraud", "code_audit", "support_triage"]
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "torch": [{"dtype": "bfloat16"}, {"dtype": "bfloat16", "quantize": "int8"}],
    "mlx": [{"quantize": "int8"}, {"quantize": "int4"}],
}

Results = dict[tuple[Path, str], FieldResult]


def answer(engine: Engine, scenarios: list[str], crowded: bool = False) -> tuple[Results, float]:
    """Each sample's fields, and the CPU's milliseconds a token.

    `crowded` asks every other field only, and all of a scenario's samples at once.
    """
    results: Results = {}
    started, tokens = time.process_time(), 0
    for scenario in scenarios:
        schema = engine.resolve(Config.read(CONFIGS / f"{scenario}.toml").fields)
        samples = sorted((CONFIGS / "samples" / scenario).glob("*.txt"))
        texts = [sample.read_text(encoding="utf-8") for sample in samples]
        if crowded:
            fewer = schema.only(list(schema.fields)[::2])
            decisions = engine.decide_many(texts, fewer, namespace="crowded")
        else:
            decisions = [engine.decide(text, schema) for text in texts]
        for sample, decision in zip(samples, decisions, strict=True):
            results |= {(sample, name): decision[name] for name in decision}
            tokens += decision.stats.tokens_computed
    return results, 1000 * (time.process_time() - started) / tokens


def compare(found: Results, expected: Results) -> list[str]:
    moves = [
        max(abs(prob - expected[key].probs[value]) for value, prob in result.probs.items())
        for key, result in found.items()
    ]
    changed = sum(result.best != expected[key].best for key, result in found.items())
    return [f"{np.mean(moves):.1e}", f"{max(moves):.1e}", f"{changed} of {len(found)}"]


def unpack_to_multiply() -> None:
    """MLX's own quantized product is about 80 times slower on a CPU, for the same result."""
    import mlx.core as mx

    def product(inputs: Any, *weights: Any, transpose: bool = True, **options: Any) -> Any:
        unpacked = mx.dequantize(*weights, **options)
        return inputs @ (unpacked.T if transpose else unpacked)

    if mx.default_device() == mx.cpu:
        mx.quantized_matmul = product


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--model")
    parser.add_argument("--backend")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    args = parser.parse_args()
    scenarios = args.scenario or SCENARIOS
    # Each quantization would get a calibration of its own, which moves probabilities too.
    config = Config().updated(model=args.model, backend=args.backend, calibration="off")

    backend = choose(config.engine)[0]
    if backend == "mlx":
        unpack_to_multiply()

    table = Table("setting", "against", "mean move", "largest", "answers changed", "CPU ms a token")
    with Engine(config.updated(dtype="float32")) as engine:
        exact, cost = answer(engine, scenarios)
    table.add_row("float32", "", "", "", "", f"{cost:.1f}")
    for options in VARIANTS[backend]:
        del engine  # Two models need not fit in memory together.
        gc.collect()
        with Engine(config.updated(**options)) as engine:
            found, cost = answer(engine, scenarios)
            setting = ", ".join(options.values())
            table.add_row(setting, "float32", *compare(found, exact), f"{cost:.1f}")
            if engine.model.dtype != "float32":
                crowded, _ = answer(engine, scenarios, crowded=True)
                table.add_row(f"{setting}, crowded", setting, *compare(crowded, found))
    Console().print(table)


if __name__ == "__main__":
    main()
