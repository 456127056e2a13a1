"""The parts of a message that are no evidence: examples, a pasted conversation and an earlier answer."""

import re
from collections.abc import Iterator

from ..words import Span
from . import marks

_LONGEST_EXAMPLE = 3000  # characters


def without_asides(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the spans between `start` and `end` that belong to no aside."""
    asides: list[re.Match[str]] = []
    for pattern in (marks.ASIDE_TAG, marks.OWN_WORDS, marks.SAMPLE_LABEL, marks.EXAMPLE_LABEL):
        asides += pattern.finditer(text, start, end)
    for aside in sorted(asides, key=re.Match.start):
        if aside.start() < start:
            continue
        aside_end = _end_of(aside, text, end)
        if aside_end:
            yield start, aside.start()
            start = aside_end
    yield start, end


def _end_of(aside: re.Match[str], text: str, end: int) -> int | None:
    """Return where the aside that this tag or label opens ends, or None if it opens none."""
    if aside.re is marks.ASIDE_TAG:
        closing_tag = f"</{aside[1]}>"
        closing = text.find(closing_tag, aside.end(), end)
        return end if closing < 0 else closing + len(closing_tag)
    if aside.re is marks.SAMPLE_LABEL:
        return _end_of_sample(text, aside.end(), end)
    if aside.re is marks.EXAMPLE_LABEL:
        return _end_of_examples(text, aside.end(), end)
    return _next_opening(text, aside.end(), end)


def _end_of_sample(text: str, start: int, end: int) -> int:
    """Return the end of a sample answer, which is one paragraph."""
    sample = marks.PARAGRAPH.search(text, start, min(end, start + _LONGEST_EXAMPLE))
    if sample is None:
        return end
    opening = marks.OPENING.search(text, start, sample.end())
    return opening.start() if opening else sample.end()


def _end_of_examples(text: str, start: int, end: int) -> int | None:
    """Return the end of a run of solved examples, or None for a manual's examples, which are not answered."""
    answer = _next_answer(text, start, end)
    if answer is None:
        return None
    context_label = marks.CONTEXT_LABEL.search(text, start, answer.start())
    position = answer.end()
    while context_label:
        next_example = text.find(f"\n{context_label[0]}", position, position + _LONGEST_EXAMPLE)
        if next_example < 0:
            break
        answer = _next_answer(text, next_example, end)
        if answer is None:
            break
        position = answer.end()
    return _next_opening(text, position, end)


def _next_answer(text: str, start: int, end: int) -> re.Match[str] | None:
    return marks.ANSWER_LABEL.search(text, start, min(end, start + _LONGEST_EXAMPLE))


def _next_opening(text: str, start: int, end: int) -> int:
    """Return where a context next opens, or `end`. An answer may end in its sources, so that label opens none."""
    for opening in marks.OPENING.finditer(text, start, end):
        if "source" not in opening[0][:9].casefold():
            return opening.start()
    return end
