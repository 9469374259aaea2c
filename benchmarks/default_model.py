"""Times the default model beside the one of the other benchmarks, taking turns.

python -m benchmarks.default_model
"""

from pathlib import Path
from statistics import median

from pcd import Config, Engine
from pcd.models.defaults import FORMER_DEFAULTS

CONFIGS = Path(__file__).parent.parent / "configs"
ONE_BOOLEAN = {"fraud": {"type": "boolean", "description": "Is this payment fraudulent?"}}


def main() -> None:
    default = Engine.load()
    engines = [default, Engine.load(FORMER_DEFAULTS[default.model.backend])]
    print(
        "| Workload | Default, ms | Tokens | The other, ms | Tokens | Ratio |\n" + "|---" * 6 + "|"
    )
    for title, name, own in (
        ("1 boolean", "fraud", ONE_BOOLEAN),
        ("fraud, 4 fields", "fraud", None),
        ("tariff, 255 choices", "tariff", None),
        ("support_triage, 28 fields", "support_triage", None),
    ):
        schema = own or Config.read(CONFIGS / f"{name}.toml").fields
        samples = sorted((CONFIGS / "samples" / name).glob("*.txt"))
        # The title makes each text new to the cache, and the first one only warms it.
        texts = [f"({title}) {file.read_text(encoding='utf-8')}" for file in samples[:4]]
        rounds = [[engine.decide(text, schema).stats for engine in engines] for text in texts][1:]
        cells = []
        for stats in zip(*rounds, strict=True):
            cells.append(f"{median(each.elapsed_ms for each in stats):,.0f}")
            cells.append(f"{median(each.tokens_computed for each in stats)}")
        ratio = median(new.elapsed_ms / old.elapsed_ms for new, old in rounds)
        print(f"| {title} | {' | '.join(cells)} | {ratio:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
