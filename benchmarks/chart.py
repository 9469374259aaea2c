"""The README's chart. `python -m benchmarks.chart RESULTS SVG` draws it again."""

import sys
from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.results import Result
from benchmarks.table import number

PEERS = ("anyjev", "brier", "llm2jev")
# A bar's label and colour, and the contenders of which it shows the fastest.
BARS = (
    ("pcd", "#d1495b", ("pcd",)),
    ("original algorithm", "#edae49", ("original",)),
    ("JSON under llguidance", "#66a182", ("llguidance",)),
    ("fastest of anyjev, brier, llm2jev", "#00798c", PEERS),
    ("JSON from generate", "#30638e", ("generate",)),
)


def draw(rows: Iterable[Result], path: Path) -> None:
    """One panel for each workload that pcd, the original and `generate` all ran."""
    groups = {
        key: group
        for key, group in results.by_workload(rows).items()
        if {"pcd", "original", "generate"} <= {row.contender for row in group if row.values}
    }
    if not groups:
        return
    lines = -(-len(groups) // 3)
    figure = Figure(figsize=(9.5, 0.8 + 1.45 * lines), layout="constrained")
    for place, ((workload, _), group) in enumerate(groups.items(), start=1):
        axes = figure.add_subplot(lines, 3, place)
        ratios = [_least_ratio(group, contenders) for *_, contenders in BARS]
        bars = axes.barh(range(len(BARS)), ratios, color=[colour for _, colour, _ in BARS])
        labels = [f"{ratio:.1f}×" if ratio else "refused" for ratio in ratios]
        axes.bar_label(bars, [f"{number(group[0].value)} ms", *labels[1:]], padding=3, size=9)
        axes.set_title(workload, loc="left", size=10)
        axes.set_xlim(0, 1.3 * max(ratios))
        axes.invert_yaxis()
        axes.set_axis_off()
    models = " and ".join(dict.fromkeys(model for _, model in groups))
    figure.suptitle(f"Time for one decision, as a multiple of pcd's ({models})")
    names = [label for label, *_ in BARS]
    figure.legend(
        bars, names, loc="outside lower center", ncols=len(BARS), frameon=False, fontsize=8
    )
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pcd"}):
        figure.savefig(path, metadata={"Date": None})


def _least_ratio(group: list[Result], contenders: tuple[str, ...]) -> float:
    ratios = (row.ratio(group[0]) for row in group if row.contender in contenders)
    return min(filter(None, ratios), default=0)


if __name__ == "__main__":
    draw(results.read(Path(sys.argv[1])), Path(sys.argv[2]))
