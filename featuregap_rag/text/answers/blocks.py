"""Markdown and JSON as plain lines of text. Whatever the parsers pass over stays as it was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..words import WORD
from .excerpt import Excerpt
from .inline import InlineReader
from .json_values import json_values

BlockKind = Literal["prose", "heading", "item", "row", "code"]

# The rules that are off would rewrite text, or drop lines such as `[built]: 1962`.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
MARKDOWN.disable(["code", "reference", "entity", "text_join", "image"])
_BULLET = re.compile(r"^[•◦▪‣●👉→]\s*")
_JSON_OPENING = re.compile(r"(?:^|: )([{\[]\s{0,40}[\"'{])", re.MULTILINE)
# A number that opens a line is a list's only if it is small, and "> 50 mg" is no quotation.
_MISTAKEN_MARK = re.compile(r"\s*(\d{3,}[.)] |> ?(?=[\d$€£]))")
_PROSE_FENCES = ("markdown", "md", "text", "txt", "plaintext")
_MOST_NESTING = 4  # of JSON in Markdown in JSON; deeper text is read as it stands
_LONGEST_LABEL = 80  # a column's header is repeated in every row


@dataclass(frozen=True)
class Block:
    excerpt: Excerpt
    kind: BlockKind = "prose"
    label: str = ""  # what is read before it: a step's number, or the keys of a JSON value


def blocks_of(text: Excerpt, nesting: int = 0) -> Iterator[Block]:
    """Yield the lines of prose, headings, items, rows and code in a text."""
    if nesting > _MOST_NESTING:
        yield Block(text)
        return
    values = json_values(text)
    if values is None:
        yield from _Document(text, nesting).blocks()
        return
    for keys, value in values:
        label = "".join(f"{key}: " for key in keys)
        blocks = list(blocks_of(value, nesting + 1)) or [Block(value)]
        yield replace(blocks[0], label=label + blocks[0].label)
        yield from blocks[1:]


class _Document:
    """One Markdown text, read from the top."""

    def __init__(self, text: Excerpt, nesting: int) -> None:
        text = text.without_matches(re.compile(r"\r(?=\n)"))
        self._text = replace(text, text=text.text.translate({0: "\ufffd", 13: "\n"}))  # as the parser does
        self._nesting = nesting
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self._text.text)), len(text)]
        self._lines_read = 0
        self._open_items = 0
        self._step = ""  # the number of the item that has just opened
        self._headers: list[str] = []

    def blocks(self) -> Iterator[Block]:
        tokens = MARKDOWN.parse(self._text.text)
        for index, token in enumerate(tokens):
            if token.tag == "li":
                self._open_items += token.nesting
                self._step = f"{token.info}. " if 0 < len(token.info) < 3 else ""
            if token.type not in ("paragraph_open", "heading_open", "fence", "tr_open") or not token.map:
                continue
            first_line, end_line = token.map
            yield from self._passed_over(first_line)
            self._lines_read = end_line
            source = self._lines(first_line, end_line)
            if token.type == "fence":
                yield from self._fence(token, first_line, source)
            elif token.type == "tr_open":
                yield self._row(_cells(tokens, index, source), is_header=tokens[index - 1].type == "thead_open")
            else:
                yield from self._paragraph(tokens[index + 1], source, is_heading=token.tag != "p")
        yield from self._passed_over(len(self._line_starts) - 1)

    def _lines(self, first: int, stop: int) -> Excerpt:
        stop = min(stop, len(self._line_starts) - 1)
        return self._text[self._line_starts[first] : self._line_starts[stop]]

    def _passed_over(self, stop: int) -> Iterator[Block]:
        """Yield the lines with words that no token holds, such as "1987.", an empty item of a numbered list."""
        for number in range(self._lines_read, stop):
            line = self._lines(number, number + 1).strip()
            if WORD.search(line.text):
                yield Block(line)

    def _fence(self, token: Token, first_line: int, source: Excerpt) -> Iterator[Block]:
        line_count = token.content.removesuffix("\n").count("\n") + bool(token.content)
        code = self._lines(first_line + 1, first_line + 1 + line_count).strip()
        language = token.info.strip()
        if language and not re.fullmatch(r"[A-Za-z][\w+#-]*", language):
            start = source.text.index(token.markup) + len(token.markup)
            yield Block(source[start : len(source.text.partition("\n")[0])].strip())
        is_sentence = not language and re.fullmatch(r".*\w[.。](?: ?\[\d+\])*", code.text)
        if language.casefold() in _PROSE_FENCES or is_sentence:
            yield from blocks_of(code, self._nesting + 1)
        elif json_values(code) is not None:
            yield from (replace(block, kind="code") for block in blocks_of(code, self._nesting + 1))
        else:
            yield Block(code, "code")

    def _paragraph(self, inline: Token, source: Excerpt, is_heading: bool) -> Iterator[Block]:
        opening = _JSON_OPENING.search(source.text)
        if opening and json_values(source[opening.start(1) :]) is not None:
            yield from blocks_of(source[: opening.start(1)], self._nesting + 1)
            yield from blocks_of(source[opening.start(1) :], self._nesting + 1)
            return
        mark = _MISTAKEN_MARK.match(source.text)
        start = mark.end() if mark else _content_start(inline, source)
        lines = InlineReader(source, start).lines(inline)
        if mark:
            lines[0] = source[mark.start(1) : mark.end(1)] + lines[0]
        kind: BlockKind = "item" if self._open_items else "prose"
        for line in _rejoined(lines):
            yield Block(line.without_matches(_BULLET), "heading" if is_heading else kind, self._step)
            self._step = ""

    def _row(self, cells: Sequence[Excerpt], is_header: bool) -> Block:
        """Return a row as a record, "header: value, header: value"."""
        headers = [] if is_header else self._headers
        parts: list[Excerpt] = []
        for column, cell in enumerate(cells):
            if not cell.text:
                continue
            if parts:
                parts.append(Excerpt.added(", "))
            if column < len(headers) and headers[column]:
                parts.append(Excerpt.added(f"{headers[column]}: "))
            parts.append(cell)
        if is_header:
            self._headers = [cell.text[:_LONGEST_LABEL] for cell in cells]
        return Block(Excerpt.join(parts), "heading" if is_header else "row")


def _content_start(inline: Token, source: Excerpt) -> int:
    """Return the place past a list's number, in which the text's first digit must not be looked for."""
    first_line = inline.content.partition("\n")[0]
    line_end = len(source.text.partition("\n")[0])
    return max(source.text.rfind(first_line, 0, line_end), 0)


def _cells(tokens: Sequence[Token], row_start: int, source: Excerpt) -> list[Excerpt]:
    reader = InlineReader(source)
    cells = []
    index = row_start
    while tokens[index].type != "tr_close":
        if tokens[index].type == "inline":
            cells.append(reader.lines(tokens[index])[0])
        index += 1
    without_header = source[reader.position :].without_matches(re.compile(r"^[^|]*\||\|"))  # the parser drops these
    if WORD.search(without_header.text):
        cells.append(without_header.strip())
    return cells


def _rejoined(lines: Sequence[Excerpt]) -> Iterator[Excerpt]:
    """Join each line that begins in lower case to the unfinished sentence before it."""
    parts = [lines[0]]
    for line in lines[1:]:
        if line.text[:1].islower() and re.fullmatch(r"[\w,]", parts[-1].text[-1:]):
            parts += [Excerpt.added(" "), line]
        else:
            yield Excerpt.join(parts)
            parts = [line]
    yield Excerpt.join(parts)
