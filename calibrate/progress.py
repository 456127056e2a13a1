"""Progress bars with the time left, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of finished items. Off a terminal, each tenth prints a line."""
    console = Console(stderr=True)
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    is_live = bool(total) and console.is_terminal
    with Progress(
        *columns, console=console, disable=not is_live, redirect_stdout=False, speed_estimate_period=900
    ) as bar:
        task = bar.add_task(title, total=total)
        bar.update(task, advance=0)

        def advance(count: int) -> None:
            before = int(bar.tasks[0].completed)
            bar.advance(task, count)
            if total and not is_live and 10 * (before + count) // total > 10 * before // total:
                left = (bar.tasks[0].elapsed or 0) * (total / (before + count) - 1)
                console.print(f"{title}: {before + count}/{total}, about {left:.0f} s left", highlight=False)

        yield advance
