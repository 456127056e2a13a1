"""Where the passages stand in a part of a message."""

import re
from collections.abc import Iterator

from ..words import Span
from . import marks

_LONGEST_EXAMPLE = 3000
_LONGEST_MARKDOWN_RULE = 4  # a longer line of dashes is an app's, around its passages


def without_asides(text: str, start: int, end: int) -> Iterator[Span]:
    """What is left without examples, a pasted conversation and an earlier answer, which are no evidence."""
    asides = (
        each
        for pattern in (marks.ASIDE_TAG, marks.OWN_WORDS, marks.SAMPLE_LABEL, marks.EXAMPLE_LABEL)
        for each in pattern.finditer(text, start, end)
    )
    for aside in sorted(asides, key=re.Match.start):
        if aside.start() >= start and (last := _end_of(aside, text, end)):
            yield start, aside.start()
            start = last
    yield start, end


def _end_of(aside: re.Match[str], text: str, end: int) -> int | None:
    at, near = aside.end(), min(end, aside.end() + _LONGEST_EXAMPLE)
    if aside.re is marks.ASIDE_TAG:
        closing = text.find(f"</{aside[1]}>", at, end)
        return end if closing < 0 else closing + len(aside[1]) + 3
    if aside.re is marks.SAMPLE_LABEL:
        sample = marks.PARAGRAPH.search(text, at, near)
        if sample is None:
            return end
        opening = marks.OPENING.search(text, at, sample.end())
        return opening.start() if opening else sample.end()
    if aside.re is marks.EXAMPLE_LABEL:  # a manual has examples too, but they are not answered
        if not (answer := marks.ANSWER_LABEL.search(text, at, near)):
            return None
        own, at = marks.CONTEXT_LABEL.search(text, at, answer.start()), answer.end()
        while own and (again := text.find(f"\n{own[0]}", at, at + _LONGEST_EXAMPLE)) >= 0:
            if not (answer := marks.ANSWER_LABEL.search(text, again, min(end, again + _LONGEST_EXAMPLE))):
                break
            at = answer.end()
    # An answer may end in its sources.
    openings = (each for each in marks.OPENING.finditer(text, at, end) if "source" not in each[0][:9].casefold())
    return next((each.start() for each in openings), end)


def marked(text: str, start: int, end: int) -> list[Span] | None:
    """None if nothing is marked as context, and empty if what is marked is."""
    if (tagged := _tagged(text, start, end)) is not None:
        return tagged
    label, fences = marks.CONTEXT_LABEL.search(text, start, end), list(marks.FENCE.finditer(text, start, end))
    if fences and not (label and text[label.end() : fences[0].start()].strip()):
        rule, before = fences[0][0].strip(), text[start : fences[0].start()].strip()
        is_announced = marks.ABOUT_CONTEXT.search(before.rpartition("\n")[2]) and _is_preamble(before)
        if label or is_announced or (len(rule) > _LONGEST_MARKDOWN_RULE and _is_preamble(before)):
            closing = next((each for each in reversed(fences[1:]) if each[0].strip() == rule), None)
            if closing and _is_preamble(text[closing.end() : end]):
                return paragraphs(text, fences[0].end(), closing.start())
            return _before_instructions(text, fences[0].end(), end)
    if not label:
        return None
    # "Source: fleet.pdf" may be a line below the first passage.
    is_first = marks.SURELY_CONTEXT.search(label[0]) or _is_preamble(text[start : label.start()])
    return _before_instructions(text, label.end(), end) if is_first else unmarked(text, start, end)


def unmarked(text: str, start: int, end: int) -> list[Span]:
    """All between the instructions at either end, where a passage may begin on an instruction's next line."""
    if reply := marks.REPLY_LABEL.search(text, start, end):
        end = max(start, text.rfind("\n\n", start, reply.start()))
    spans = _before_instructions(text, start, end, keeps_first=True)
    for at, (first, last) in enumerate(spans):
        if not marks.INSTRUCTION.match(text[first:last]):
            return spans[at:]
        lines = re.compile(r"\S.*").finditer(text, first, last)
        if line := next((each for each in lines if not _is_preamble(each[0])), None):
            return [(line.start(), last), *spans[at + 1 :]]
    return []


def paragraphs(text: str, start: int, end: int) -> list[Span]:
    return [each.span() for each in marks.PARAGRAPH.finditer(text, start, end) if not marks.FENCE.fullmatch(each[0])]


def is_speech(paragraph: str) -> bool:
    return bool(marks.INSTRUCTION.match(paragraph) or marks.SPEECH.match(paragraph) or marks.CUE.match(paragraph))


def _is_preamble(text: str) -> bool:
    found = marks.PARAGRAPH.findall(text)
    return all(
        is_speech(each) or marks.ABOUT_CONTEXT.search(each[:80]) or each.isupper() or re.fullmatch("#.*", each)
        for each in found
    )


def _before_instructions(text: str, start: int, end: int, keeps_first: bool = False) -> list[Span]:
    """Instructions may follow the passages, and are all that follows an empty context."""
    last = len(text[:end].rstrip())
    end = next((cue.start() for cue in marks.CUE.finditer(text, start, end) if cue.end() >= last), end)
    spans = paragraphs(text, start, end)
    while len(spans) > keeps_first and _is_instruction(text[slice(*spans[-1])]):
        spans.pop()
    return spans


def _is_instruction(paragraph: str) -> bool:
    is_cue = marks.CUE.match(paragraph) and not marks.ANSWER_LABEL.match(paragraph)
    return bool(is_cue or marks.INSTRUCTION.match(paragraph.partition("\n")[0]))


def _tagged(text: str, start: int, end: int) -> list[Span] | None:
    """Elements that come in a row are a passage each, with their attributes."""
    if not (elements := context_elements(text, start, end)):
        return None
    if len(elements) == 1:
        start, end = marks.trimmed(text, elements[0][0].end(), elements[0][1])
        inner = context_elements(text, start, end)
        if inner and inner[0][0].start() == start and text[inner[-1][1] : end] == f"</{inner[-1][0][1]}>":
            elements = inner
        elif " " not in elements[0][0][0]:
            return paragraphs(text, start, end)
    return [(tag.start(), last + len(tag[1]) + 3) for tag, last in elements if text[tag.end() : last].strip()]


def context_elements(text: str, start: int, end: int) -> list[tuple[re.Match[str], int]]:
    """Return each outermost opening tag, and where its closing tag begins. Tags that are only spoken of open none."""
    tags = [*marks.CONTEXT_TAG.finditer(text, start, end), *marks.CLOSING_TAG.finditer(text, start, end)]
    opened: dict[str, re.Match[str]] = {}
    elements: list[tuple[re.Match[str], int]] = []
    for tag in sorted(tags, key=re.Match.start):
        name = tag[1]
        if tag.re is marks.CONTEXT_TAG:
            if name not in opened or not _begins_a_line(opened[name]):
                opened[name] = tag
        elif opening := opened.pop(name, None):
            while elements and elements[-1][0].start() > opening.start():
                elements.pop()
            is_sample = marks.SPOKEN_OF.search(text, max(opening.start() - 20, start), opening.start())
            if not is_sample and not (elements and elements[-1][1] > opening.start()):
                elements.append((opening, tag.start()))
    return elements


def _begins_a_line(tag: re.Match[str]) -> bool:
    return tag.start() == 0 or tag.string[tag.start() - 1] == "\n"
