"""Where the passages stand in a part of a message."""

import re
from typing import NamedTuple

from ..words import Span
from . import marks

_LONGEST_MARKDOWN_RULE = 4  # a longer line of dashes is an app's, around its passages
_LINE = re.compile(r"\S.*")


class Element(NamedTuple):
    """An element such as `<context>…</context>`."""

    opening: re.Match[str]
    closing: re.Match[str]

    @property
    def start(self) -> int:
        return self.opening.start()

    @property
    def end(self) -> int:
        return self.closing.end()

    @property
    def content(self) -> Span:
        """Where its text stands, without the white space around it."""
        return marks.trimmed(self.opening.string, self.opening.end(), self.closing.start())

    @property
    def is_empty(self) -> bool:
        start, end = self.content
        return start >= end


def marked(text: str, start: int, end: int) -> list[Span] | None:
    """Return the passages that tags, fences or a label mark as context, or None if nothing is so marked."""
    tagged = _tagged(text, start, end)
    if tagged is not None:
        return tagged
    label = marks.CONTEXT_LABEL.search(text, start, end)
    fences = list(marks.FENCE.finditer(text, start, end))
    if fences and _opens_context(fences[0], label, start):
        return _fenced(text, fences, end)
    if label is None:
        return None
    if marks.SURELY_CONTEXT.search(label[0]) or _is_preamble(text[start : label.start()]):
        return _before_instructions(text, label.end(), end)
    return unmarked(text, start, end)  # "Source: fleet.pdf" may be a line below the first passage


def _opens_context(fence: re.Match[str], label: re.Match[str] | None, start: int) -> bool:
    """Tell whether the first fence opens the context, and is no part of a passage."""
    text = fence.string
    if label:
        return not text[label.end() : fence.start()].strip()
    before = text[start : fence.start()].strip()
    is_announced = marks.ABOUT_CONTEXT.search(before.rpartition("\n")[2])
    is_long = len(fence[0].strip()) > _LONGEST_MARKDOWN_RULE
    return bool(is_announced or is_long) and _is_preamble(before)


def _fenced(text: str, fences: list[re.Match[str]], end: int) -> list[Span]:
    """Return the passages from the first fence to the last one like it, or else to the instructions."""
    opening = fences[0]
    closings = [fence for fence in fences[1:] if fence[0].strip() == opening[0].strip()]
    if closings and _is_preamble(text[closings[-1].end() : end]):
        return paragraphs(text, opening.end(), closings[-1].start())
    return _before_instructions(text, opening.end(), end)


def unmarked(text: str, start: int, end: int) -> list[Span]:
    """Return the paragraphs between the instructions at either end. One may begin on an instruction's next line."""
    reply = marks.REPLY_LABEL.search(text, start, end)
    if reply:
        end = max(start, text.rfind("\n\n", start, reply.start()))
    spans = _before_instructions(text, start, end, fewest=1)
    for index, (first, last) in enumerate(spans):
        if not marks.INSTRUCTION.match(text[first:last]):
            return spans[index:]
        for line in _LINE.finditer(text, first, last):
            if not _is_preamble(line[0]):
                return [(line.start(), last), *spans[index + 1 :]]
    return []


def paragraphs(text: str, start: int, end: int) -> list[Span]:
    """Return the paragraphs between `start` and `end`, without those that are only a fence."""
    found = marks.PARAGRAPH.finditer(text, start, end)
    return [paragraph.span() for paragraph in found if not marks.FENCE.fullmatch(paragraph[0])]


def is_speech(paragraph: str) -> bool:
    """Tell whether the paragraph speaks to the model, as an instruction or a user does."""
    return bool(marks.INSTRUCTION.match(paragraph) or marks.SPEECH.match(paragraph) or marks.CUE.match(paragraph))


def _is_preamble(text: str) -> bool:
    """Tell whether the text holds only instructions, titles and words about the context."""
    for paragraph in marks.PARAGRAPH.findall(text):
        is_title = paragraph.isupper() or re.fullmatch("#.*", paragraph)
        if not (is_title or is_speech(paragraph) or marks.ABOUT_CONTEXT.search(paragraph[:80])):
            return False
    return True


def _before_instructions(text: str, start: int, end: int, fewest: int = 0) -> list[Span]:
    """Return the paragraphs without the instructions and the cue that follow them, but at least `fewest`."""
    text_end = len(text[:end].rstrip())
    for cue in marks.CUE.finditer(text, start, end):
        if cue.end() >= text_end:
            end = cue.start()
            break
    spans = paragraphs(text, start, end)
    while len(spans) > fewest and _is_instruction(text[slice(*spans[-1])]):
        spans.pop()
    return spans


def _is_instruction(paragraph: str) -> bool:
    is_cue = marks.CUE.match(paragraph) and not marks.ANSWER_LABEL.match(paragraph)
    return bool(is_cue or marks.INSTRUCTION.match(paragraph.partition("\n")[0]))


def _tagged(text: str, start: int, end: int) -> list[Span] | None:
    """Return the passages in tags, or None. Elements that come in a row are a passage each, with their attributes."""
    elements = context_elements(text, start, end)
    if not elements:
        return None
    if len(elements) == 1:
        content = elements[0].content
        inner = context_elements(text, *content)
        has_attributes = " " in elements[0].opening[0]
        if inner and (inner[0].start, inner[-1].end) == content:
            elements = inner
        elif not has_attributes:
            return paragraphs(text, *content)
    return [(element.start, element.end) for element in elements if not element.is_empty]


def context_elements(text: str, start: int, end: int) -> list[Element]:
    """Return the outermost elements that are named as context. Tags that are only spoken of open none."""
    tags = [*marks.CONTEXT_TAG.finditer(text, start, end), *marks.CLOSING_TAG.finditer(text, start, end)]
    opened: dict[str, re.Match[str]] = {}
    elements: list[Element] = []
    for tag in sorted(tags, key=re.Match.start):
        name = tag[1]
        if tag.re is marks.CONTEXT_TAG:
            if name not in opened or not _begins_a_line(opened[name]):
                opened[name] = tag
        elif name in opened:
            element = Element(opened.pop(name), tag)
            while elements and elements[-1].start > element.start:
                elements.pop()
            is_sample = marks.SPOKEN_OF.search(text, max(element.start - 20, start), element.start)
            overlaps = elements and elements[-1].end > element.start
            if not (is_sample or overlaps):
                elements.append(element)
    return elements


def _begins_a_line(tag: re.Match[str]) -> bool:
    return tag.start() == 0 or tag.string[tag.start() - 1] == "\n"
