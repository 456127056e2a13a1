"""`featuregap review`."""

from pathlib import Path
from typing import Annotated

import typer

from ..terminal import printable


def review(
    log: Annotated[str, typer.Argument(metavar="LOG")],
    rows: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="Write them to one page instead.")
    ] = None,
) -> None:
    """List a log's most doubtful answers, the worst first, with their evidence."""
    from rich.console import Console, Group

    from ..data.files import iter_rows
    from ..report.review import most_doubtful
    from ..saving import write_page

    found = most_doubtful(iter_rows(log), rows)
    if html is None:
        Console().print(Group(*found.terminal()))
    else:
        write_page(html, found.html())
        typer.echo(printable(f"{found.summary}\nWrote {html}."))
