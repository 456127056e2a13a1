"""The passages in those regions of an app's messages that may hold evidence, each by its place."""

import json
from collections.abc import Collection, Iterable, Sequence

from ..language import Language
from ..passages import PASSAGE_SEPARATOR
from ..words import Span, shared_stems
from . import marks, showing
from .asides import without_asides
from .packed import packed_passages, packed_results, unpacked
from .prompt import Message, Place

Found = dict[Place, str]

# In characters:
_NEAR = 1000  # from one passage to the next
_LONGEST_ORDER = 300
_LONGEST_LABEL = 40


def located(messages: Sequence[Message], regions: list[Place], passages: Sequence[str]) -> Found:
    """Return where the known passages stand; nothing, unless all of them are there."""
    found = {}
    following: list[Place] = []  # a passage mostly follows the one before
    for passage in passages:
        forms = printed_forms(passage)
        place = _first_place(messages, following, forms, _NEAR) or _first_place(messages, regions, forms)
        if place is None:
            return {}
        found[place] = passage
        following = [
            region._replace(start=place.end)
            for region in regions
            if region.message == place.message and region.start <= place.start < region.end
        ]
    return found


def printed_forms(text: str) -> list[str]:
    """Return the text as it is, and as JSON and Python print it between their quotes."""
    quoted = (json.dumps(text, ensure_ascii=False), json.dumps(text), repr(text))
    return list(dict.fromkeys([text, *(form[1:-1] for form in quoted)]))


def _first_place(
    messages: Sequence[Message], regions: list[Place], forms: list[str], reach: int | None = None
) -> Place | None:
    """Return the place of the first form that is found, at most `reach` characters into a region."""
    for form in forms:
        for index, start, end in regions:
            if reach is not None:
                end = min(end, start + reach + len(form))
            position = messages[index]["content"].find(form, start, end)
            if position >= 0:
                return Place(index, position, position + len(form))
    return None


def inferred(
    messages: Sequence[Message], regions: list[Place], asked: Place, earlier: str, unmarked_in: Collection[str]
) -> Found:
    """Return the tools' results; or else what is marked as context; or else whatever is on the question's subject."""
    texts = {region.message: messages[region.message]["content"] for region in regions}
    results = {index: text for index, text in texts.items() if messages[index]["role"] == "tool"}
    found = _in_results(results) if results else _in_json(texts)
    if found is not None:
        return {place: text for place, text in found.items() if not marks.NOTHING_FOUND.fullmatch(text)}

    question = texts.get(asked.message, "")[asked.start : asked.end]
    parts = [Place(index, *span) for index, start, end in regions for span in without_asides(texts[index], start, end)]
    found = _marked(texts, parts, question)
    if found is not None:
        return found

    found = {}
    for index, start, end in parts:
        if messages[index]["role"] in unmarked_in:
            found |= _passages_at(texts[index], index, showing.unmarked(texts[index], start, end), question)
    context = PASSAGE_SEPARATOR.join(text for text in found.values() if not _holds_nothing(text))
    is_on_subject = shared_stems(f"{question} {earlier}", context, Language.of(question, context))
    return found if is_on_subject else {}


def _in_results(results: dict[int, str]) -> Found:
    """Return the items or the paragraphs of the tools' results."""
    found: Found = {}
    for index, text in results.items():
        spans = packed_results(text)
        if spans is not None:
            found |= _unpacked_at(text, index, spans)
        elif not marks.NOTHING_FOUND.fullmatch(text):
            found |= _text_at(text, index, showing.paragraphs(text, 0, len(text)))
    return found


def _in_json(texts: dict[int, str]) -> Found | None:
    """Return the passages in messages that are JSON, or None if there is no such message."""
    found: Found | None = None
    for index, text in texts.items():
        spans = packed_passages(text)
        if spans is not None:
            found = found or {}
            found |= _unpacked_at(text, index, spans)
    return found


def _marked(texts: dict[int, str], parts: list[Place], question: str) -> Found | None:
    """Return the passages that are marked as context, or None if nothing is so marked."""
    found: Found | None = None
    for index, start, end in parts:
        spans = showing.marked(texts[index], start, end)
        if spans is not None:
            found = found or {}
            found |= _passages_at(texts[index], index, spans, question)
    return found


def _passages_at(text: str, index: int, spans: list[Span], question: str) -> Found:
    """Return the texts at these spans without a repeat of the question; nothing, if none of them is evidence."""
    found = {place: piece for place, piece in _text_at(text, index, spans).items() if not _repeats(piece, question)}
    if all(_holds_nothing(piece) for piece in found.values()):
        return {}
    return found


def _text_at(text: str, index: int, spans: Iterable[Span]) -> Found:
    return {Place(index, start, end): text[start:end].strip() for start, end in spans}


def _unpacked_at(text: str, index: int, spans: Iterable[Span]) -> Found:
    return {Place(index, start, end): unpacked(text[start:end]) for start, end in spans}


def _holds_nothing(text: str) -> bool:
    """Tell whether the text is a brief order, or says that nothing was found."""
    is_brief = max(map(len, text.splitlines()), default=0) < _LONGEST_ORDER
    return (is_brief and showing.is_speech(text)) or bool(marks.NOTHING_FOUND.fullmatch(text))


def _repeats(text: str, question: str) -> bool:
    """Tell whether the text is the question again, as long prompts put it after the passages."""
    return text.endswith(question) and len(text) < len(question) + _LONGEST_LABEL
