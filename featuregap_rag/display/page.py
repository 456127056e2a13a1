"""The drawing for a notebook or a page: a fragment that brings its own styles and runs no script."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from .layout import Line, Piece, headline, lines

if TYPE_CHECKING:
    from ..score import Score

# Tints and inherited text, which suit a light page and a dark one.
_COLOURS = {"plain": "128,128,128", "sound": "46,160,67", "unsure": "210,153,34", "flagged": "229,72,77"}
_CELL = "padding:.3em .6em;text-align:start;vertical-align:top;white-space:pre-wrap;overflow-wrap:anywhere;border:0"


def html(score: Score, passages: Sequence[str] | None = None) -> str:
    """Return HTML in which all text is escaped. Pass `passages` for a score that was stored or came from a server."""
    text, tone = headline(score)
    rows = "".join(map(_row, lines(score, passages)))
    frame = f"border-left:4px solid rgb({_COLOURS[tone]});padding:.2em .6em;margin:.4em 0;line-height:1.45"
    return (  # the first two classes keep a notebook from reading dollar signs as mathematics
        f'<div class="tex2jax_ignore mathjax_ignore featuregap" style="{frame}"><strong>{escape(text)}</strong>'
        f'<table style="border-collapse:collapse;width:100%;margin:.2em 0 0">{rows}</table></div>'
    )


def _row(line: Line) -> str:
    origin = f"{line.origin}: " if line.quote else line.origin
    evidence = f'<span style="opacity:.65">{origin}</span>{escape(line.quote)}'
    if line.remark:
        evidence += f'<br><strong style="color:rgb({_COLOURS["flagged"]})">{escape(line.remark)}</strong>'
    return (
        f'<tr style="background:none"><td style="{_CELL};white-space:nowrap;width:2em">{line.figure}</td>'
        f'<td dir="auto" style="{_CELL};width:50%">{"".join(map(_piece, line.pieces))}</td>'
        f'<td dir="auto" style="{_CELL};font-size:.9em">{evidence}</td></tr>'
    )


def _piece(piece: Piece) -> str:
    text = escape(piece.text)
    colour = _COLOURS[piece.tone]
    if piece.tone == "plain":
        return f'<span style="opacity:.65">{text}</span>'
    if piece.is_doubtful:
        return f'<mark style="color:inherit;background:rgba({colour},0.45);text-decoration:underline">{text}</mark>'
    return f'<span style="color:inherit;background:rgba({colour},0.15)">{text}</span>'
