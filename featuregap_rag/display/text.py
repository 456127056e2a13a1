"""The drawing for a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from .layout import Line, headline, lines

if TYPE_CHECKING:
    from ..score import Score

_STYLES = {"plain": "dim", "sound": "green", "unsure": "yellow", "flagged": "red"}


def terminal(score: Score, passages: Sequence[str] | None = None) -> RenderableType:
    """Return a drawing for `rich.print`. Pass `passages` for a score that was stored or came from a server."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, min_width=4)
    table.add_column(overflow="fold", ratio=1)
    table.add_column(overflow="fold", ratio=1)
    for line in lines(score, passages):
        table.add_row(Text(line.figure, _STYLES[line.tone]), _claim(line), _evidence(line))
    text, tone = headline(score)
    return Group(Text(text, f"bold {_STYLES[tone]}"), table)


def _claim(line: Line) -> Text:
    text = Text()
    for piece in line.pieces:
        style = _STYLES[piece.tone]
        if piece.is_doubtful:
            style += " bold underline"
        text.append(piece.text, style)
    return text


def _evidence(line: Line) -> Text:
    text = Text()
    text.append(f"{line.origin}: " if line.quote else line.origin, "dim")
    text.append(line.quote)
    if line.remark:
        text.append(f"\n{line.remark}", "red")
    return text
