"""Decisions and explanations, drawn for a terminal."""

from rich.bar import Bar
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from pcd.decision import Decision, Stats
from pcd.explain import Explanation, Twig
from pcd.field import as_key

# A runner-up below this is not worth a line.
_LEAST_SHOWN = 0.05


def show_bars(decision: Decision) -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    for name, result in decision.fields.items():
        title = _plain(name, "bold")
        if result.abstained:
            table.add_row(title, _plain(f"{as_key(result.value)} (abstained)", "yellow"))
            title = Text()
        for rank, (value, prob) in enumerate(result.top(decision.output.top_k)):
            if rank == 0 or prob >= _LEAST_SHOWN:
                style = "green" if rank == 0 and not result.abstained else "bright_black"
                bar = Bar(1, 0, prob, width=24, color=style)
                table.add_row(title, _plain(as_key(value), style), bar, f"{prob:6.1%}")
                title = Text()
    console = Console()
    console.print(table)
    console.print(Text(summary(decision.stats), "dim"))


def summary(stats: Stats) -> str:
    passes = "pass" if stats.forward_passes == 1 else "passes"
    dropped = f", {stats.messages_dropped} messages dropped" if stats.messages_dropped else ""
    return (
        f"{stats.forward_passes} forward {passes}, {stats.tokens_computed:,} tokens computed, "
        f"{stats.tokens_cached:,} cached{dropped}, {stats.elapsed_ms:,.0f} ms"
    )


def show_explanation(explanation: Explanation) -> None:
    console = Console()
    console.rule(f"Prefix: {explanation.prefix_tokens} tokens, cached for all requests")
    console.print(_plain(explanation.prefix, "dim"))
    for number, shown in enumerate(explanation.trees, 1):
        stem = len(shown.tree.stem) - explanation.prefix_tokens
        console.rule(f"Tree {number} of {len(explanation.trees)}")
        console.print(_plain(f"Fields: {', '.join(shown.tree.owners)}", "bold"))
        console.print(Text(f"Stem: {stem} tokens after the prefix, cached once computed", "bold"))
        console.print(Padding(_plain(shown.prompt), (0, 2)))
        root = Tree(Text(f"Crown: {len(shown.tree.crown)} tokens, computed every time", "bold"))
        _add_twigs(root, shown.twigs)
        console.print(root)
    console.rule("Tokens for each field, if it were asked alone")
    table = Table("field", "stem", "crown", box=None)
    for cost in explanation.costs:
        table.add_row(_plain(cost.name), str(cost.stem), str(cost.crown))
    together = sum(len(shown.tree.crown) for shown in explanation.trees)
    table.add_row("all together", "", str(together), style="bold")
    console.print(table)


def _add_twigs(parent: Tree, twigs: tuple[Twig, ...]) -> None:
    for twig in twigs:
        label = Text.assemble(repr(twig.text), (f" [{twig.tokens}]", "dim"))
        if twig.choices:
            label.append(f" → {' | '.join(map(repr, twig.choices))}", "green")
        _add_twigs(parent.add(label), twig.children)


def _plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup read and no control character sent to the terminal."""
    return Text("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text), style)
