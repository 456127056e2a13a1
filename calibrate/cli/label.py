"""`featuregap label`: the labelling screen."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..data.rows import Row
from ..terminal import printable

if TYPE_CHECKING:
    from ..traffic.labelling import Labelling

_CLEAR_SCREEN = "\033[2J\033[1;1H"
_VERDICTS = {"y": True, "n": False, "s": None}
_SAID = {True: "right", False: "wrong", None: "skipped"}


def label(log: Annotated[Path, typer.Argument(metavar="LOG", readable=False)]) -> None:
    """Mark a log's answers right or wrong, one key each. Saves after each, and resumes."""
    from ..traffic.labelling import open_labelling

    with open_labelling(log) as labelling:
        note = ""
        while True:
            _show(labelling, note)
            key, row = _read_key(), labelling.current
            if key == "q":
                break
            if key == "u":
                note = "Undone." if labelling.labels else "There is nothing to undo."
                labelling.undo()
            elif row:
                labelling.give(_VERDICTS[key])
                note = _reveal(row, _VERDICTS[key])
        right, wrong = labelling.count(True), labelling.count(False)
        typer.echo(f"\n{right} right and {wrong} wrong are saved in {labelling.path}.")
        if right + wrong:
            typer.echo(f"Next: featuregap calibrate {labelling.path} --model MODEL --out probe")


def _show(labelling: "Labelling", note: str) -> None:
    if sys.stdout.isatty():
        typer.echo(_CLEAR_SCREEN, nl=False)
    if row := labelling.current:
        # The passages come first: if the screen overflows, the question and the answer are still on it.
        texts = [(f"Passage {number}", text) for number, text in enumerate(row.context or [], 1)]
        for title, text in [*texts, ("Question", row.question), ("Answer", row.answer or "")]:
            typer.echo(f"{typer.style(title, bold=True)}\n{printable(text)}\n")
    typer.secho(
        f"{labelling.count(True)} right, {labelling.count(False)} wrong, {labelling.left} left. {note}", dim=True
    )
    typer.echo("[y] right  [n] wrong  [s] skip  [u] undo  [q] quit" if row else "All done.  [u] undo  [q] quit")


def _reveal(row: Row, correct: bool | None) -> str:
    """A score that is seen first would sway the label."""
    is_shown = correct is not None and row.score is not None
    return f"Last: {_SAID[correct]}" + (f", scored {row.score.uncertainty:.2f}." if is_shown and row.score else ".")


def _read_key() -> str:
    while True:
        try:
            key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).casefold() or "q"
        except (KeyboardInterrupt, EOFError):
            return "q"
        if key in (*_VERDICTS, "u", "q"):
            return key
