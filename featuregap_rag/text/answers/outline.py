"""An answer's Markdown blocks, and where each stands in its text."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from ..words import Span

_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "reference", "inline"])
_JSON = re.compile(r"\s*(?:[{\[]\s*[\"'{\[]|```json)")


class Outline:
    def __init__(self, text: str) -> None:
        self.root = SyntaxTreeNode(_BLOCKS.parse(text))
        self._text = text
        self._line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]

    def span(self, block: SyntaxTreeNode) -> Span:
        """Return the block's place, from the start of its first line to its last visible character."""
        assert block.map is not None
        start = self._line_starts[block.map[0]]
        end = self._line_starts[block.map[1]]
        return start, start + len(self._text[start:end].rstrip())


def is_json(text: str) -> bool:
    """Return whether the text starts as a JSON object or list does."""
    return bool(_JSON.match(text))


def is_lead_in(text: str) -> bool:
    """Return whether the text ends in a colon, and so says little without what follows it."""
    return text.rstrip("*_ \r\n").endswith((":", "："))


def followed_by(text: str, message: str) -> str:
    """Return the text, and then the message as a paragraph of its own. A fence that is still open is closed first."""
    if not (text and message):
        return text or message
    blocks = Outline(f"{text}\n\nmore").root.children
    if blocks[-1].type == "fence":
        return f"{text}\n{blocks[-1].markup}\n\n{message}"
    return f"{text}\n\n{message}"
