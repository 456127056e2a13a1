"""Where the question stands in a message that may also hold passages, examples and instructions."""

import re

from ..words import Span
from . import marks, showing
from .packed import packed_question

LONGEST_QUESTION = 2000

_ASKING_LINE = re.compile(r"^.*[?？][ \r]*$", re.MULTILINE)
_BREAK = re.compile(r"\n\s*\n|\Z")


def question_span(text: str) -> Span | None:
    start = after_examples(text)
    span = packed_question(text) or _tagged(text) or _labelled(text, start) or _after_context(text) or _bare(text)
    span = span and marks.trimmed(text, *span)
    return span if span and 0 < span[1] - span[0] <= LONGEST_QUESTION else None


def is_only_a_question(text: str) -> bool:
    parts = marks.QUESTION_TAG, marks.QUESTION_LABEL, marks.CONTEXT_TAG, marks.CONTEXT_LABEL
    is_short = 0 < len(text.strip()) <= LONGEST_QUESTION
    return is_short and not (packed_question(text) or any(pattern.search(text) for pattern in parts))


def after_examples(text: str) -> int:
    """Solved examples have the form of the task, which begins where their first label comes for the last time."""
    question, opening = marks.QUESTION_LABEL.search(text), marks.OPENING.search(text)
    if question and not (opening or marks.ABOUT_CONTEXT.search(text, 0, question.start())):
        return text.rfind(f"\n{question[0]}", question.end()) + 1
    if not (question and opening and (answer := marks.ANSWER_LABEL.search(text, max(question.end(), opening.end())))):
        return 0
    first, second = sorted((question, opening), key=re.Match.start)
    start = text.rfind(f"\n{first[0]}", answer.end()) + 1
    is_task = start and second[0] in text[start:] and (first is question or marks.SURELY_CONTEXT.search(first[0]))
    return start if is_task else 0


def _tagged(text: str) -> Span | None:
    tags = list(marks.QUESTION_TAG.finditer(text))
    end = text.find(f"</{tags[-1][1]}>", tags[-1].end()) if tags else -1
    return None if end < 0 else (tags[-1].end(), end)


def _labelled(text: str, start: int) -> Span | None:
    """A passage may be a list of questions, but those come with their answers."""
    for pattern in (marks.QUESTION_LABEL, marks.LOOSE_QUESTION_LABEL):
        if not (labels := list(pattern.finditer(text, start))):
            continue
        opening = marks.OPENING.search(text, start)
        is_first = (
            pattern is marks.QUESTION_LABEL
            and opening is not None
            and labels[0].end() <= opening.start()
            and not marks.ANSWER_LABEL.search(text, labels[0].end(), opening.start())
        )
        first = marks.trimmed(text, labels[0 if is_first else -1].end(), len(text))[0]
        ends = marks.CUE, marks.OPENING, marks.OWN_WORDS, _BREAK
        end = min(found.start() for each in ends if (found := each.search(text, first)))
        # After a blank line, a user may still be asking.
        while (more := marks.PARAGRAPH.search(text, end, first + LONGEST_QUESTION)) and _goes_on(text[first:end], more):
            cue = marks.CUE.search(text, *more.span())
            end = cue.start() if cue else more.end()
        if is_first or not _is_answered(text, end):
            return first, end
    return None


def _goes_on(asked: str, more: re.Match[str]) -> bool:
    is_marked = any(each.match(more[0]) for each in (marks.CUE, marks.OPENING, marks.OWN_WORDS, marks.INSTRUCTION))
    return not (is_marked or _ASKING_LINE.search(asked)) and bool(_ASKING_LINE.search(more[0]))


def _is_answered(text: str, end: int) -> bool:
    """An answer follows, and then more than the cue for another."""
    answer = marks.ANSWER_LABEL.match(text, marks.trimmed(text, end, len(text))[0])
    paragraphs = marks.PARAGRAPH.findall(text, answer.end()) if answer else []
    if len(paragraphs) < 2 or marks.OWN_WORDS.match(text, marks.trimmed(text, end, len(text))[0]):
        return False
    asks = "?" in paragraphs[-1] or marks.LOOSE_QUESTION_LABEL.match(paragraphs[-1])
    return bool(asks) or not marks.INSTRUCTION.match(paragraphs[-1])


def _after_context(text: str) -> Span | None:
    """Return the one paragraph after the last tagged passage, where an app has put its prompt before the user's."""
    elements = showing.context_elements(text, 0, len(text))
    if not elements:
        return None
    tag, closing = elements[-1]
    paragraphs = list(marks.PARAGRAPH.finditer(text, closing + len(tag[1]) + 3))
    if len(paragraphs) != 1:
        return None
    last = paragraphs[0]
    is_asked_before = not _ASKING_LINE.search(last[0]) and _ASKING_LINE.search(text, 0, elements[0][0].start())
    if is_asked_before or marks.INSTRUCTION.match(last[0]) or marks.CUE.search(last[0]):
        return None
    return last.span()


def _bare(text: str) -> Span | None:
    paragraphs = [each for each in marks.PARAGRAPH.finditer(text) if not marks.INSTRUCTION.match(each[0])]
    edges = paragraphs[:1] + paragraphs[-1:]
    lines = list(_ASKING_LINE.finditer(text))
    # A passage may ask something too, but goes on to answer it.
    if len(paragraphs) > 1:
        lines = [line for line in lines if not text[line.end() : line.end() + 3].partition("\n")[2][:1].strip()]
    if not lines:
        return min(edges, key=lambda each: len(each[0])).span() if edges else None
    is_first = lines[0].start() <= marks.trimmed(text, 0, len(text))[0] and "." in text[lines[-1].end() :]
    start, end = lines[0 if is_first else -1].span()
    own = next((each.start() for each in edges if each.start() <= start < each.end()), start)
    return own if marks.SPEECH.match(text, own) and not marks.OPENING.search(text, own, end) else start, end
