"""Progress bars for a command that works in steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID


@contextmanager
def show_steps() -> Iterator[Callable[[str, int, int], None]]:
    """Draws a bar for each step on a terminal, and keeps a pipe's standard error clean."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    tasks: dict[str, TaskID] = {}

    def show(step: str, done: int, total: int) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(step)
        bars.update(tasks[step], completed=done, total=total)

    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        yield show
