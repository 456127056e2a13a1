"""The drawing for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..score import Score
from .layout import Line, headline, lines

_STYLES = {"dress": "dim", "sound": "green", "unsure": "yellow", "flagged": "red"}


def terminal(score: Score, passages: Sequence[str] | None = None) -> RenderableType:
    """For `rich.print`. Pass `passages` for a score that was stored or came from a server."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, min_width=4)
    table.add_column(overflow="fold", ratio=1)
    table.add_column(overflow="fold", ratio=1)
    for line in lines(score, score._passages if passages is None else passages):
        table.add_row(Text(line.figure, _STYLES[line.tone]), _claim(line), _evidence(line))
    text, tone = headline(score)
    return Group(Text(text, f"bold {_STYLES[tone]}"), table)


def _claim(line: Line) -> Text:
    styles = (_STYLES[piece.tone] + " bold underline" * piece.is_doubtful for piece in line.pieces)
    return Text.assemble(*((piece.text, style) for piece, style in zip(line.pieces, styles, strict=True)))


def _evidence(line: Line) -> Text:
    origin = line.origin + ": " * bool(line.quote)
    return Text.assemble((origin, "dim"), line.quote, (f"\n{line.remark}" * bool(line.remark), "red"))
