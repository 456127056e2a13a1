"""A Markdown paragraph or cell as plain lines. Code keeps its backticks, and a link is read as "text (target)"."""

import re

from markdown_it.token import Token

from .excerpt import Excerpt

LINK_TARGET = re.compile(r"\]\((?:[^()\n]|\([^()\n]*\))*\)")
_NUMBERED_LINK = re.compile(r"\W{0,2}\d{1,2}\W{0,2}")  # its text is a citation marker


class InlineReader:
    """The parser gives no offsets within a line, so each piece of its text is looked up in the source in turn."""

    def __init__(self, source: Excerpt, position: int = 0) -> None:
        self._source = source
        self._unbroken = source.text.replace("\n", " ")  # code may span lines
        self.position = position

    def lines(self, inline: Token) -> list[Excerpt]:
        """Return the token's lines without their marks."""
        lines: list[list[Excerpt]] = [[]]
        link_start = 0
        for token in inline.children or []:
            line = lines[-1]
            if token.type in ("softbreak", "hardbreak"):
                lines.append([])
            elif token.type == "link_open":
                link_start = len(line)
            elif token.type == "link_close" and token.markup != "autolink":
                if _NUMBERED_LINK.fullmatch(Excerpt.join(line[link_start:]).text):
                    del line[link_start:]
                line.append(self._link_target())
            elif token.type == "code_inline":
                line += [Excerpt.added("`"), self._find(token.content), Excerpt.added("`")]
            elif token.tag == "em" and self._is_between_digits():  # the stars of 2*3*4
                line.append(self._find("*"))
            else:
                line.append(self._find(token.content))
        return [Excerpt.join(line).strip() for line in lines]

    def _link_target(self) -> Excerpt:
        target = LINK_TARGET.search(self._unbroken, self.position)
        if target is None:
            return Excerpt()
        self.position = target.end()
        return Excerpt.added(" ") + self._source[target.start() + 1 : target.end()]

    def _is_between_digits(self) -> bool:
        around = self._unbroken[max(self.position - 1, 0) : self.position + 2]
        return bool(re.fullmatch(r"\d\*\d", around))

    def _find(self, piece: str) -> Excerpt:
        start = self._unbroken.find(piece, self.position)
        if start < 0:  # the parser rewrote it, as it does an address in angle brackets
            last = len(self._source) - 1
            places = (min(self.position + offset, last) for offset in range(len(piece)))
            return Excerpt(piece, tuple(self._source.origins[place] for place in places))
        self.position = start + len(piece)
        return Excerpt(piece, self._source.origins[start : self.position])
