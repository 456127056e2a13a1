"""Where the question stands in a message that may also hold passages, examples and instructions."""

import re

from ..words import Span
from . import marks, showing
from .packed import packed_question

LONGEST_QUESTION = 2000

_ASKING_LINE = re.compile(r"^.*[?？][ \r]*$", re.MULTILINE)
_BREAK = re.compile(r"\n\s*\n|\Z")


def question_span(text: str) -> Span | None:
    """Return where the question stands, or None if the message has none of a fitting length."""
    span = packed_question(text) or _tagged(text) or _labelled(text) or _after_context(text) or _bare(text)
    if span is None:
        return None
    start, end = marks.trimmed(text, *span)
    if not 0 < end - start <= LONGEST_QUESTION:
        return None
    return start, end


def is_only_a_question(text: str) -> bool:
    """Tell whether the message is short, and marks no part of itself as a question or as context."""
    if not 0 < len(text.strip()) <= LONGEST_QUESTION or packed_question(text):
        return False
    patterns = (marks.QUESTION_TAG, marks.QUESTION_LABEL, marks.CONTEXT_TAG, marks.CONTEXT_LABEL)
    return not any(pattern.search(text) for pattern in patterns)


def after_examples(text: str) -> int:
    """Return where the task begins after any solved examples, or 0.

    Examples have the form of the task, so it begins where their first label comes for the last time.
    """
    question = marks.QUESTION_LABEL.search(text)
    if question is None:
        return 0
    opening = marks.OPENING.search(text)
    if opening is None:
        if marks.ABOUT_CONTEXT.search(text, 0, question.start()):
            return 0
        return text.rfind(f"\n{question[0]}", question.end()) + 1
    answer = marks.ANSWER_LABEL.search(text, max(question.end(), opening.end()))
    if answer is None:
        return 0
    first, second = sorted((question, opening), key=re.Match.start)
    start = text.rfind(f"\n{first[0]}", answer.end()) + 1
    is_task = second[0] in text[start:] and (first is question or marks.SURELY_CONTEXT.search(first[0]))
    return start if is_task else 0


def _tagged(text: str) -> Span | None:
    """Return the content of the last element such as `<question>`."""
    tags = list(marks.QUESTION_TAG.finditer(text))
    if not tags:
        return None
    last = tags[-1]
    end = text.find(f"</{last[1]}>", last.end())
    if end < 0:
        return None
    return last.end(), end


def _labelled(text: str) -> Span | None:
    """Return what follows a label such as "Question:". A question that comes with its answer is a passage's."""
    task_start = after_examples(text)
    for pattern in (marks.QUESTION_LABEL, marks.LOOSE_QUESTION_LABEL):
        labels = list(pattern.finditer(text, task_start))
        if not labels:
            continue
        if pattern is marks.QUESTION_LABEL and _precedes_context(labels[0], task_start):
            return _after_label(labels[0])
        start, end = _after_label(labels[-1])
        if not _is_answered(text, end):
            return start, end
    return None


def _precedes_context(label: re.Match[str], task_start: int) -> bool:
    """Tell whether the context opens after this label, with no answer between them."""
    text = label.string
    opening = marks.OPENING.search(text, task_start)
    if opening is None or opening.start() < label.end():
        return False
    return not marks.ANSWER_LABEL.search(text, label.end(), opening.start())


def _after_label(label: re.Match[str]) -> Span:
    """Return the text from a label to the next part of the prompt."""
    text = label.string
    start = _next_word(text, label.end())
    stops = (pattern.search(text, start) for pattern in (marks.CUE, marks.OPENING, marks.OWN_WORDS, _BREAK))
    end = min(stop.start() for stop in stops if stop)
    while True:  # after a blank line, a user may still be asking
        paragraph = marks.PARAGRAPH.search(text, end, start + LONGEST_QUESTION)
        if paragraph is None or not _goes_on(text[start:end], paragraph[0]):
            return start, end
        cue = marks.CUE.search(text, *paragraph.span())
        end = cue.start() if cue else paragraph.end()


def _next_word(text: str, position: int) -> int:
    """Return the first place from `position` on that is no white space."""
    return len(text) - len(text[position:].lstrip())


def _goes_on(asked: str, paragraph: str) -> bool:
    """Tell whether the paragraph asks what the text before it has only led up to."""
    patterns = (marks.CUE, marks.OPENING, marks.OWN_WORDS, marks.INSTRUCTION)
    if any(pattern.match(paragraph) for pattern in patterns) or _ASKING_LINE.search(asked):
        return False
    return bool(_ASKING_LINE.search(paragraph))


def _is_answered(text: str, end: int) -> bool:
    """Tell whether an answer follows `end`, and then more than the cue for another."""
    position = _next_word(text, end)
    answer = marks.ANSWER_LABEL.match(text, position)
    if answer is None or marks.OWN_WORDS.match(text, position):
        return False
    paragraphs = marks.PARAGRAPH.findall(text, answer.end())
    if len(paragraphs) < 2:
        return False
    last = paragraphs[-1]
    asks = "?" in last or marks.LOOSE_QUESTION_LABEL.match(last)
    return bool(asks) or not marks.INSTRUCTION.match(last)


def _after_context(text: str) -> Span | None:
    """Return the one paragraph after the last tagged passage, where an app has put its prompt before the user's."""
    elements = showing.context_elements(text, 0, len(text))
    if not elements:
        return None
    paragraphs = list(marks.PARAGRAPH.finditer(text, elements[-1].end))
    if len(paragraphs) != 1:
        return None
    last = paragraphs[0]
    is_asked_before = not _ASKING_LINE.search(last[0]) and _ASKING_LINE.search(text, 0, elements[0].start)
    if is_asked_before or marks.INSTRUCTION.match(last[0]) or marks.CUE.search(last[0]):
        return None
    return last.span()


def _bare(text: str) -> Span | None:
    """Return a line that ends in a question mark, or else the shorter of the first and the last paragraph."""
    paragraphs = [found for found in marks.PARAGRAPH.finditer(text) if not marks.INSTRUCTION.match(found[0])]
    edges = paragraphs[:1] + paragraphs[-1:]
    lines = list(_ASKING_LINE.finditer(text))
    if len(paragraphs) > 1:  # a passage may ask something too, but goes on to answer it
        lines = [line for line in lines if _ends_a_paragraph(line)]
    if not (lines or edges):
        return None
    if not lines:
        return min(edges, key=lambda paragraph: len(paragraph[0])).span()

    asks_first = lines[0].start() <= _next_word(text, 0) and "." in text[lines[-1].end() :]
    start, end = lines[0].span() if asks_first else lines[-1].span()
    for paragraph in edges:  # a user's own story may lead up to the question
        first = paragraph.start()
        is_around = first <= start < paragraph.end()
        if is_around and marks.SPEECH.match(text, first) and not marks.OPENING.search(text, first, end):
            return first, end
    return start, end


def _ends_a_paragraph(line: re.Match[str]) -> bool:
    _, _, next_line = line.string[line.end() : line.end() + 3].partition("\n")
    return not next_line[:1].strip()
