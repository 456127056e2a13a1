"""Takes a model's own words out of the evidence, where a tool or a prompt hands them back."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from featuregap_rag.text.passages import PASSAGE_SEPARATOR
from featuregap_rag.text.prompts.asking import LONGEST_QUESTION
from featuregap_rag.text.words import words_of

from .passages import Passage, squash

_ENDS_A_SENTENCE = (".", "!", "。")
_ENDS_A_QUOTE = r"(?=[.!?]?(?:['\"”»)\]:,<]|\\n|[ \t]*$))"
_SHORTEST_CLAIM = 4  # words
_LONGEST_FRAME = 8  # words
_DIGIT = re.compile(r"\d")


def without(said: Iterable[str], passages: Iterable[Passage]) -> list[Passage]:
    """Cut out what a model said, where it stands as a whole, and drop a passage that only framed it."""
    forms = {form for text in said for form in (text, json.dumps(text)[1:-1], repr(text)[1:-1])}
    longest_first = sorted(forms, key=len, reverse=True)
    kept = []
    for passage in passages:
        text = passage.page_content if passage.document else _cut(longest_first, passage.page_content)
        if text == passage.page_content:
            kept.append(passage)
        elif len(set(words_of(text))) > _LONGEST_FRAME or _DIGIT.search(text):
            kept.append(Passage(text))
    return kept


def _cut(forms: Iterable[str], text: str) -> str:
    for form in forms:
        if form in text:
            ending = "" if form.endswith(_ENDS_A_SENTENCE) else _ENDS_A_QUOTE
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(form)}{ending}", "", text, flags=re.MULTILINE)
    return text


def claims_in(arguments: Any, question: str) -> list[str]:
    """Return what a call's arguments claim. A result needs a name or a few keywords to say what it is about."""
    asked = squash(question[-LONGEST_QUESTION:]).casefold()
    claims = []
    for text in texts_in(parsed(arguments)):
        fewest_words = 2 if _DIGIT.search(text) else _SHORTEST_CLAIM
        if len(words_of(text)) >= fewest_words and squash(text).casefold() not in asked:
            claims.append(text)
    return claims


def parsed(value: Any) -> Any:
    """Return the value that a JSON text holds, and anything else as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def texts_in(value: Any) -> Iterator[str]:
    """Yield every text in nested values, and every paragraph of it."""
    if isinstance(value, str):
        parts = [part.strip() for part in (value, *value.split(PASSAGE_SEPARATOR))]
        yield from dict.fromkeys(filter(None, parts))
    elif isinstance(value, Mapping):
        yield from texts_in(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from texts_in(inner)
