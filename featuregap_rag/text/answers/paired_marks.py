"""Widens the spans that users see, so that none holds half of a link, a code span or an emphasis."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it.token import Token

from ..words import Span
from .blocks import MARKDOWN
from .inline import LINK_TARGET
from .wrapping import unwrapped

_ANY_MARK = re.compile(r"[*_`<]|\]\(")


class _Pair(NamedTuple):
    """Where an opening mark and its closing mark stand, with the text between them."""

    start: int
    text_start: int
    text_end: int
    end: int


def with_paired_marks(answer: str, claims: Sequence[Span]) -> list[Span]:
    """Return the claims' spans, each widened to the other mark of any pair of which it holds one.

    The claims come in order and never come to overlap, so a pair that reaches into another claim stays cut.
    """
    spans = list(claims)
    if not (spans and _ANY_MARK.search(answer)):
        return spans
    starts = [start for start, _ in spans]
    ends = [end for _, end in spans]
    for pair in _pairs_in(answer):
        index = bisect_right(ends, pair.start)
        if bisect_left(starts, pair.end) - index != 1:  # the number of claims that the pair touches
            continue
        start, end = spans[index]
        if start < pair.text_start or end > pair.text_end:
            spans[index] = min(start, pair.start), max(end, pair.end)
    return spans


def _pairs_in(answer: str) -> Iterator[_Pair]:
    """Yield the pairs of marks in what is addressed to the reader, inner ones first."""
    body = unwrapped(answer, "", "")
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", body.text)), len(body)]
    scanner = _Scanner(body.text)
    for token in MARKDOWN.parse(body.text):
        if token.type != "inline" or not token.map:
            continue
        first_line, end_line = token.map
        for pair in scanner.pairs(token, line_starts[first_line], line_starts[end_line]):
            yield _Pair(
                start=body.origins[pair.start],
                text_start=body.origins[pair.text_start - 1] + 1,
                text_end=body.origins[pair.text_end],
                end=body.origins[pair.end - 1] + 1,
            )


class _Scanner:
    """The parser gives no offsets within a line, so each mark and each piece of text is looked up in turn."""

    def __init__(self, text: str) -> None:
        self._text = text.replace("\n", " ")  # code may span lines
        self._position = 0
        self._end = 0

    def pairs(self, inline: Token, start: int, end: int) -> Iterator[_Pair]:
        """Yield the pairs of a paragraph, heading or cell whose lines reach from `start` to `end`."""
        self._position = max(self._position, start)
        self._end = end
        first_line = inline.content.partition("\n")[0]
        self._position = max(self._position, self._text.find(first_line, self._position, end))  # past a bullet
        openings: list[Span | None] = []
        for token in inline.children or []:
            if token.nesting == 1 or token.type == "code_inline":
                openings.append(self._find(_opening_mark(token)))
            self._find(token.content)
            if token.nesting == -1 or token.type == "code_inline":
                opening = openings.pop()
                closing = self._closing_mark(token)
                if opening and closing:
                    yield _Pair(*opening, *closing)

    def _closing_mark(self, token: Token) -> Span | None:
        if token.type != "link_close":
            return self._find(token.markup)
        if token.markup == "autolink":
            return self._find(">")
        target = LINK_TARGET.search(self._text, self._position, self._end)
        return self._find(target[0]) if target else None

    def _find(self, piece: str) -> Span | None:
        """Move past the piece, and return where it stood; None if the parser rewrote it."""
        start = self._text.find(piece, self._position, self._end)
        if start < 0:
            return None
        self._position = start + len(piece)
        return start, self._position


def _opening_mark(token: Token) -> str:
    if token.type != "link_open":
        return token.markup
    return "<" if token.markup == "autolink" else "["
