"""Takes claims out of an answer, and leaves valid Markdown."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from ...errors import FeatureGapError
from ..words import Span
from .outline import Outline, is_json, is_lead_in
from .steps import step_spans
from .wrapping import unwrapped

_INLINE = MarkdownIt("commonmark", {"html": False}).enable("table")
_BODY_LEVEL = 7  # below every heading
_OPENING_MARKS = "*_`[~"
_BLANK_LINES = re.compile(r"(?:[ \t>]*\r?\n)*")
_LINE_END = re.compile(r"[ \t]*(?:\r?\n)?")


class CannotTrim(FeatureGapError):
    """Its message says why, and quotes nothing of the answer."""


@dataclass
class _Claim:
    start: int
    end: int
    goes: bool


def without_claims(answer: str, kept: Sequence[Span], rejected: Sequence[Span], question: str = "") -> str:
    """Return the answer without the rejected claims, what only introduced them, and any reasoning."""
    body = unwrapped(answer, question, "")
    if is_json(body.text):
        raise CannotTrim("JSON cannot lose a value")
    claims = []
    for spans, goes in ((kept, False), (rejected, True)):
        for start, end in spans:
            claims.append(_Claim(bisect_left(body.origins, start), bisect_left(body.origins, end), goes))
    claims.sort(key=lambda claim: claim.start)
    left = _Trimmer(body.text, claims).trimmed(question)
    if not left:
        raise CannotTrim("nothing would be left")
    if _stray_marks(left) > _stray_marks(body.text):
        raise CannotTrim("its Markdown would break")
    return left


class _Trimmer:
    def __init__(self, text: str, claims: list[_Claim]) -> None:
        self._text = text
        self._claims = claims
        self._starts = [claim.start for claim in claims]
        self._outline = Outline(text)
        self._characters = list(text)  # one that is taken out becomes ""

    def trimmed(self, question: str) -> str:
        self._trim_children(self._outline.root)
        for start, end in step_spans(self._text, self._outline, question):
            if any(claim.goes for claim in self._claims_in(start, end)):
                raise CannotTrim("a step would be missing")
        for claim in self._claims:
            if claim.goes and "".join(self._characters[claim.start : claim.end]).strip("*"):
                raise CannotTrim("a rejected claim cannot be cut from the text around it")
        return "".join(self._characters).strip()

    def _trim_children(self, parent: SyntaxTreeNode) -> list[bool]:
        """Trim from the last block to the first, since a lead-in goes with what follows. Return which are gone."""
        gone: list[bool] = []
        kept_level = 1  # of the next block that stays; the end closes a section as a first-level heading does
        for block in reversed(parent.children):
            next_is_gone = bool(gone) and gone[-1]
            if block.type == "heading":
                level = int(block.tag[1])
                goes = self._has_rejected(block) or (next_is_gone and kept_level <= level)
            else:
                level = _BODY_LEVEL
                goes = self._trim(block, next_is_gone)
            if goes:
                self._remove_lines(block)
            else:
                kept_level = level
            gone.append(goes)
        return gone[::-1]

    def _trim(self, block: SyntaxTreeNode, next_is_gone: bool) -> bool:
        """Trim inside a block. Return whether all of it must go."""
        if block.type == "paragraph":
            return self._trim_paragraph(block, next_is_gone)
        if block.type == "tr" or not block.children:
            return self._has_rejected(block)
        gone = self._trim_children(block)
        if block.type == "table":
            return any(gone)  # its header, or all of its rows
        if block.type == "list_item":
            return gone[0]
        return all(gone)

    def _trim_paragraph(self, paragraph: SyntaxTreeNode, next_is_gone: bool) -> bool:
        start, end = self._outline.span(paragraph)
        claims = self._claims_in(start, end)
        if not claims:
            return next_is_gone and is_lead_in(self._text[start:end])
        if next_is_gone and is_lead_in(self._text[start:end]):
            claims[-1].goes = True
        if all(claim.goes for claim in claims):
            return True
        cuts = [*(self._with_opening_marks(claim.start) for claim in claims), end]
        run_start = None
        for index, claim in enumerate(claims):
            if claim.goes and run_start is None:
                run_start = cuts[index]
            if not claim.goes and run_start is not None:
                self._remove_sentences(run_start, cuts[index], start, is_last=False)
                run_start = None
        if run_start is not None:
            self._remove_sentences(run_start, end, start, is_last=True)
        return False

    def _remove_sentences(self, start: int, end: int, paragraph_start: int, is_last: bool) -> None:
        """Remove them with the space after them or, at a line's end, before them. Emphasis around them stays paired."""
        removed = self._text[start:end]
        before = self._text[paragraph_start:start]
        gap_start = paragraph_start + len(before.rstrip(" \t\r\n>"))
        gap_after = removed[len(removed.rstrip(" \t\r\n>")) :]
        ends_a_line = "\n" in gap_after and "\n" not in self._text[gap_start:start]
        if is_last or (ends_a_line and re.search(r"\w", before)):
            start = gap_start
            end -= 0 if is_last else len(gap_after)
        self._characters[start:end] = [""] * (end - start)
        for mark, count in Counter(re.findall(r"\*+", removed)).items():
            if count % 2 and before.count(mark) % 2:
                self._characters[gap_start - 1] += mark
            elif count % 2:
                self._characters[end - 1] += mark

    def _remove_lines(self, block: SyntaxTreeNode) -> None:
        start, end = self._outline.span(block)
        for claim in self._claims_in(start, end):
            claim.goes = True
        is_after_a_blank = start == 0 or re.search(r"\n[ \t>]*\r?\n\Z", self._text[max(start - 20, 0) : start])
        following = (_BLANK_LINES if is_after_a_blank else _LINE_END).match(self._text, end)
        assert following is not None
        self._characters[start : following.end()] = [""] * (following.end() - start)

    def _with_opening_marks(self, start: int) -> int:
        while start and self._text[start - 1] in _OPENING_MARKS:
            start -= 1
        return start

    def _has_rejected(self, block: SyntaxTreeNode) -> bool:
        return any(claim.goes for claim in self._claims_in(*self._outline.span(block)))

    def _claims_in(self, start: int, end: int) -> list[_Claim]:
        return self._claims[bisect_left(self._starts, start) : bisect_left(self._starts, end)]


def _stray_marks(text: str) -> int:
    """Return how many marks of emphasis, code and links a reader would see as they are."""
    pieces = []
    for block in _INLINE.parse(text):
        pieces += [token.content for token in block.children or [] if token.type == "text"]
    return len(re.findall(r"[*_`]|\]\(", " ".join(pieces)))
