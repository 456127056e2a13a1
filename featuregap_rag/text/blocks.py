"""Markdown and JSON as plain lines of text. Whatever the parsers pass over stays as it was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .citations import could_be_reference, is_footnote, is_reference, without_citations
from .excerpt import Excerpt
from .fields import json_fields, label_of
from .words import WORD
from .wrapping import without_paired_tags

# The rules that are off would rewrite text, or drop lines such as `[built]: 1962`.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_MARKDOWN.disable(["code", "reference", "entity", "text_join", "image"])
_BULLET = re.compile(r"^(?:[•◦▪‣●✓✔✅👉→]\s*|\[[ xX]\] )")
_LINK_TARGET = re.compile(r"\]\((?:[^()\n]|\([^()\n]*\))*\)")
_ASKS_FOR_A_LINK = re.compile(r"(?i)\b(?:links?|urls?|website|download)\b")
_PROSE_FENCES = ("markdown", "md", "text", "txt", "plaintext")
_MOST_NESTING = 4  # of JSON in Markdown in JSON; deeper text is read as it stands


@dataclass(frozen=True)
class Block:
    text: Excerpt
    is_heading: bool = False
    is_item: bool = False
    is_code: bool = False
    label: str = ""  # a field's name


def blocks_of(text: Excerpt, question: str, nesting: int = 0) -> Iterator[Block]:
    if nesting > _MOST_NESTING:
        yield Block(text)
    elif (fields := json_fields(text)) is not None:
        for names, value in fields:
            if (label := label_of(names, value.text, question)) is not None:
                for index, block in enumerate(blocks_of(value, question, nesting + 1)):
                    yield replace(block, label=("" if index else label) + block.label)
    else:
        yield from _Document(text, question, nesting).blocks()


class _Document:
    def __init__(self, text: Excerpt, question: str, nesting: int) -> None:
        text = text.without_matches(re.compile(r"\r(?=\n)"))
        self._text = text = replace(text, text=text.text.translate({0: "\ufffd", 13: "\n"}))  # as the parser does
        self._question, self._nesting = question, nesting
        self._starts = [0, *(match.end() for match in re.finditer("\n", text.text)), len(text)]
        self._read = 0  # lines

    def blocks(self) -> Iterator[Block]:
        tokens = _MARKDOWN.parse(self._text.text)
        header: list[str] = []
        in_items = 0
        for index, token in enumerate(tokens):
            in_items += token.nesting if token.tag == "li" else 0
            if token.type not in ("paragraph_open", "heading_open", "fence", "tr_open") or not token.map:
                continue
            source = self._lines(*token.map)
            yield from self._passed_over(token.map[0])
            self._read = token.map[1]
            if token.type == "fence":
                yield from self._fence(token, source)
            elif token.type != "tr_open":
                lines = self._prose(tokens[index + 1], source)
                yield from (replace(line, is_heading=token.tag != "p", is_item=bool(in_items)) for line in lines)
            elif tokens[index - 1].type != "thead_open":
                yield self._row(header, _cells(tokens, index, source))
            else:
                cells = _cells(tokens, index, source)
                header = [cell.text for cell in cells]
                if tokens[index + 3 * len(cells) + 3].type != "tbody_open":
                    yield self._row([], cells)
        yield from self._passed_over(len(self._starts) - 1)

    def _lines(self, first: int, stop: int) -> Excerpt:
        return self._text[self._starts[first] : self._starts[min(stop, len(self._starts) - 1)]]

    def _passed_over(self, stop: int) -> Iterator[Block]:
        """Such as "1987.", which is an empty item of a numbered list."""
        lines = (self._lines(line, line + 1).strip() for line in range(self._read, stop))
        return (Block(line) for line in lines if WORD.search(line.text))

    def _fence(self, token: Token, source: Excerpt) -> Iterator[Block]:
        assert token.map is not None
        code = self._lines(token.map[0] + 1, token.map[0] + 1 + len(token.content.splitlines()))
        code = code.without_matches(re.compile(r"^\s*(?:`{3,}|~{3,})\s*\Z", re.MULTILINE)).strip()
        language = token.info.strip()
        if language and not re.fullmatch(r"[A-Za-z][\w+#-]*", language):
            yield Block(source[source.text.index(token.markup) + len(token.markup) : source.text.find("\n")].strip())
        if language.casefold() in _PROSE_FENCES or json_fields(code) is not None:
            yield from blocks_of(code, self._question, self._nesting + 1)
        else:
            yield Block(code, is_code=True)

    def _prose(self, inline: Token, source: Excerpt) -> Iterator[Block]:
        opening = re.search(r"(?:^|: ) *([{\[]\s*[\"'{])", source.text, re.MULTILINE)
        if opening and json_fields(data := source[opening.start(1) :]) is not None:
            for part in (source[: opening.start(1)], data):
                yield from blocks_of(part, self._question, self._nesting + 1)
            return
        # A number that opens a line is a list's only if it is small, and "> 50 mg" is no quotation.
        marker = re.match(r"\s*(\d{3,}[.)] |> ?(?=[\d$€£]))", source.text)
        start = marker.end() if marker else _content_start(inline, source)
        lines, _ = _inline_lines(inline, source, start, keeps_links=bool(_ASKS_FOR_A_LINK.search(self._question)))
        lines[0] = source[slice(*marker.span(1))] + lines[0] if marker else lines[0]
        for line in _rejoined(lines):
            if not is_footnote(line.text):
                yield Block(line.without_matches(_BULLET))

    def _row(self, header: Sequence[str], cells: Sequence[Excerpt]) -> Block:
        parts: list[Excerpt] = []
        for column, cell in enumerate(cells):
            label = label_of(tuple(header[column : column + 1]), cell.text, self._question)
            if label is not None and cell.text and not re.fullmatch(r"(?i)(?:final )?answer|question", cell.text):
                parts += [Excerpt.added((", " if parts else "") + label), cell]
        return Block(Excerpt.join(parts), is_item=True)


def _content_start(inline: Token, source: Excerpt) -> int:
    """Past a list's number, in which the text's first digit must not be looked for."""
    first_line = inline.content.partition("\n")[0]
    return max(source.text.rfind(first_line, 0, len(source.text.partition("\n")[0])), 0)


def _cells(tokens: Sequence[Token], row: int, source: Excerpt) -> list[Excerpt]:
    cells, position = [], 0
    while (token := tokens[row := row + 1]).type != "tr_close":
        if token.type == "inline":
            lines, position = _inline_lines(token, source, position)
            cells.append(lines[0])
    beyond = source[position:].without_matches(re.compile(r"^[^|]*\||\|"))  # cells that have no header
    return [*cells, beyond.strip()] if WORD.search(beyond.text) else cells


def _inline_lines(
    inline: Token, source: Excerpt, position: int, keeps_links: bool = False
) -> tuple[list[Excerpt], int]:
    """The parser gives no offsets within a line, so each piece of its text is looked up in turn."""
    lines: list[list[Excerpt]] = [[]]
    link, unbroken = 0, source.text.replace("\n", " ")  # code may span lines
    for token in inline.children or []:
        if token.type in ("softbreak", "hardbreak"):
            lines.append([])
        elif token.type == "link_open":
            link = len(lines[-1])
        elif token.type == "link_close" and token.markup != "autolink":
            title, target = Excerpt.join(lines[-1][link:]).text, _LINK_TARGET.search(source.text, position)
            is_last = bool(target and source.text[target.end() : target.end() + 1] == ")")
            is_aside = is_last and link > 0 and lines[-1][link - 1].text.endswith("(") and could_be_reference(title)
            if re.fullmatch(r"(?i)\W*(?:\d{1,2}|link|source)\W*", title) or is_reference(title) or is_aside:
                lines[-1][link:] = [Excerpt.added("[1]")]  # now a citation like any other
            elif target and keeps_links:
                lines[-1] += [Excerpt.added(" "), source[target.start() + 2 : target.end() - 1]]
            position = target.end() if target else position
        elif piece := token.content or _operator(token, source.text, position):
            start = unbroken.find(piece, position)
            found = source[start : start + len(piece)] if start >= 0 else _near(piece, source, position)
            quote = Excerpt.added(
                "`" * (token.type == "code_inline" and "[" in piece)
            )  # tells an index from a citation
            lines[-1].append(quote + found + quote)
            position = start + len(piece) if start >= 0 else position
    return [Excerpt.join(line).strip() for line in lines], position


def _operator(token: Token, source: str, position: int) -> str:
    """The stars of 2*3*4 are not emphasis."""
    return "*" if token.tag == "em" and re.fullmatch(r"\d\*\d", source[max(position - 1, 0) : position + 2]) else ""


def _near(piece: str, source: Excerpt, position: int) -> Excerpt:
    """For text that the parser rewrote, such as an address in angle brackets."""
    last = len(source) - 1
    return Excerpt(piece, tuple(source.origins[min(position + offset, last)] for offset in range(len(piece))))


def _rejoined(lines: Sequence[Excerpt]) -> Iterator[Excerpt]:
    """A line that begins in lower case goes on with the sentence of the one before."""
    parts: list[Excerpt] = []
    for line in lines:
        if parts and not (line.text[:1].islower() and re.search(r"[\w,]$", parts[-1].text[-1:])):
            yield Excerpt.join(parts)
            parts = []
        parts += [Excerpt.added(" "), line] if parts else [line]
    yield Excerpt.join(parts)


def undressed(block: Block) -> Excerpt:
    """Without citations and tags, which in code would be indices and markup."""
    is_code = block.is_code and not re.search(r"[.。](?: ?\[\d+\])*$", block.text.text)
    return block.text if is_code else without_paired_tags(without_citations(block.text)).strip()
